"""The release of tftrim."""

__version__ = "0.1.0"
