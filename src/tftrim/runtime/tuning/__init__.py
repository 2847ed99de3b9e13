"""`--tune`: race the spellings of one model on this machine."""
