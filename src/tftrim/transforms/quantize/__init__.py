"""Weights and products in fewer bits. These change the answers."""
