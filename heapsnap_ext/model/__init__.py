"""The columns and trees of heapsnap.model."""
