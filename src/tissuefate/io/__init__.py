"""DICOM, NIfTI and tables in and out: the only place that knows an outside format."""
