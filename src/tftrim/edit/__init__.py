"""The changes that a user asks for, which are made before a model is simplified."""
