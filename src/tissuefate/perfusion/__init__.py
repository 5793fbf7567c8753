"""From a dynamic scan to perfusion maps."""
