"""The steps that rewrite a model: first to one simple form, then for one target."""
