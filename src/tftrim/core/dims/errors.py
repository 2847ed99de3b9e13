"""The error for shapes that cannot fit together."""


class ShapeError(Exception):
    """A proven conflict between shapes or sizes."""
