class RangeMap:
    def find(self, address: int) -> int:
        """The lowest value of the ranges that hold the address, or -1."""
