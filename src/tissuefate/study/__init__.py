"""The cohort table and the stored study."""
