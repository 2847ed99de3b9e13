"""Run models in TensorFlow, in child processes: to compare, profile and tune them, and to export Keras files."""
