"""What the tests share. Importing it sets up TensorFlow's environment."""

import os

# TensorFlow turns oneDNN on by itself on some processors, and oneDNN's convolutions give an empty input's own shape as
# their result's. The oracle must be the same everywhere.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def use_onednn():
    """For a process that has not imported TensorFlow yet, which reads the setting once."""
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
