"""The requests with which a model is run: those that the user gives, and those that are made up."""
