"""heapsnap inside other tools."""
