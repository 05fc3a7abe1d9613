"""Makes profiles from running programs."""
