"""Leave training behind."""
