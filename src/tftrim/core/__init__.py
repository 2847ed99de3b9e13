"""What knows nothing of graphs: errors, messages, sizes, tensors and op signatures."""
