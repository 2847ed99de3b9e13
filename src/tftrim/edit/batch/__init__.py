"""Free a fixed batch size. Each row then gets the answer that the original gives it in a full batch."""
