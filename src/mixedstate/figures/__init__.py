"""Results in, pictures out. Nothing here computes a score."""
