"""One meaning for each of the many spellings of a layer."""
