"""The loops of heapsnap.analysis."""
