import support  # noqa: F401  (before any test imports TensorFlow)
