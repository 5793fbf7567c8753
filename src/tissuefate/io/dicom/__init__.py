"""DICOM: classic, enhanced and mosaic files become one table of frames, which is grouped by position and time."""
