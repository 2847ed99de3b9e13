"""Run two models as they are served, and compare their answers."""
