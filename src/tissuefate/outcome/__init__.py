"""Which tissue will die: voxel features, models and cross-validation."""
