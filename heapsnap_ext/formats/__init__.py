"""The loops of heapsnap.formats."""
