"""Variables and tables."""
