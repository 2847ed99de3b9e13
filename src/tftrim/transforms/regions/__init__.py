"""Rewrites that move a change through many ops at once."""
