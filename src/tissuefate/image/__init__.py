"""Values on a grid: images, masks and dynamic series."""

from .grid import Grid, Transform
from .series import Series
from .volume import Image, Mask

__all__ = ["Grid", "Image", "Mask", "Series", "Transform"]
