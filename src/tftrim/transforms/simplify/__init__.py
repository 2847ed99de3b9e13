"""Local rewrites towards one canonical form, one file per theme."""
