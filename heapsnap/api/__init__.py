"""The tracer and the counters that work within the running interpreter."""
