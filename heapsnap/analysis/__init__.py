"""Questions about a profile: a Profile in, rows out."""
