"""heapsnap: which code holds the memory, at the peak and over time."""
