def expect_large_arrays() -> None:
    """Makes malloc keep what is freed, on huge pages where the kernel allows. It lasts, so never call it in the API."""
