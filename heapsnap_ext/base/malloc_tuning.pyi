def expect_large_arrays() -> None:
    """Makes malloc keep the pages of what is freed, for the next array. It lasts, so never call it in the API."""
