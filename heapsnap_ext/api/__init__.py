"""Links the core and the kernel's counters into the interpreter, for heapsnap.api."""
