"""What the TensorFlow importer of OpenCV 4 reads rightly. It keeps an image with its channels first."""

from tftrim.targets.opencv.reading import Reading, adds_obstacle, kind_of

NAME = "OpenCV 4"

__all__ = ["NAME", "Reading", "adds_obstacle", "kind_of"]
