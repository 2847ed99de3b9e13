"""Spell the simplified model for one target."""
