"""Shows a profile to people, one file a report."""
