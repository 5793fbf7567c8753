"""Compare maps, methods or models on a study."""
