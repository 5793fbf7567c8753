"""Tissue outcome from admission data: voxel features, classifiers, cross-validation and the stored model."""
