"""The pages of `--report`."""
