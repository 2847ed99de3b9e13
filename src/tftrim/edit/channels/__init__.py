"""`--channels-last`: run a network that was made for NCHW in NHWC."""
