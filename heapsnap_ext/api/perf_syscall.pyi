def open_event(type: int, config: int, thread_id: int, threads_only: bool) -> int:
    """Starts counting in user space, for a thread and what it starts: threads, and processes unless `threads_only`.

    Reading the descriptor gives three 64-bit words: the count, and the nanoseconds enabled and running.
    """
