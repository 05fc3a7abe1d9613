# The tracer sets this when it is loaded. It adds the step to the calling thread's count of pauses.
cdef void set_pause_function(void (*pause)(int step) noexcept nogil) noexcept
