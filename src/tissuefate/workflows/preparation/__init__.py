"""The steps of ``prepare_study``: from one row of a cohort to that patient's folder, and the study's own pages."""
