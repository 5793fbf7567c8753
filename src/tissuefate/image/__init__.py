"""Values on a grid: images, masks and dynamic series."""

from .grid import Grid, Transform
from .series import Frames, Series
from .volume import Image, Mask

__all__ = ["Frames", "Grid", "Image", "Mask", "Series", "Transform"]
