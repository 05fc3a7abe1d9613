"""A decorator that keeps heapsnap's own allocations out of what the in-process tracer records."""

from cpython.object cimport PyObject

from types import MethodType


cdef extern from "Python.h":
    """
    // Calls then make no tuple of arguments and no bound method, either of which would be recorded.
    static void call_directly(PyObject *instance, void *function_field) {
        Py_TYPE(instance)->tp_vectorcall_offset = (char *)function_field - (char *)instance;
        Py_TYPE(instance)->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR;
    }
    """
    void call_directly(object instance, void *function_field)
    object PyObject_Vectorcall(object function, PyObject **arguments, size_t count, PyObject *names)


cdef void (*pause_thread)(int step) noexcept nogil


cdef void set_pause_function(void (*pause)(int step) noexcept nogil) noexcept:
    global pause_thread
    pause_thread = pause


cdef object call_repairing(unrecorded self, PyObject **arguments, size_t count, PyObject *names):
    try:
        return PyObject_Vectorcall(self.function, arguments, count, names)
    except BaseException as error:
        if self.repair is not None and not isinstance(error, Exception):
            PyObject_Vectorcall(self.repair, arguments, count, names)
        raise


cdef object call_paused(unrecorded self, PyObject **arguments, size_t count, PyObject *names):
    pause = pause_thread  # the call itself may load the tracer
    if pause:
        pause(1)
    try:
        if self.lock is None:
            return call_repairing(self, arguments, count, names)
        with self.lock:
            return call_repairing(self, arguments, count, names)
    finally:
        if pause:
            pause(-1)


cdef class unrecorded:
    cdef void *vectorcall
    cdef object function, lock, repair
    cdef dict __dict__

    def __cinit__(self, function, lock=None):
        self.lock = lock
        self.function = self.__wrapped__ = function
        for name in ("__module__", "__name__", "__qualname__", "__doc__"):
            setattr(self, name, getattr(function, name))
        self.vectorcall = <void *>call_paused
        call_directly(self, &self.vectorcall)

    def __call__(self, *arguments, **keywords):
        return self.function(*arguments, **keywords)

    def __get__(self, instance, _owner):
        return self if instance is None else MethodType(self, instance)


def if_interrupted(repair):
    def add_repair(unrecorded function not None):
        function.repair = repair
        return function

    return add_repair
