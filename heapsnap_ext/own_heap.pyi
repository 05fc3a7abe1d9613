def expect_large_arrays() -> None:
    """Makes malloc keep what is freed, for this thread on huge pages. It lasts, so never call it in the API."""
