"""Errors, notes, safe output and parallel runs."""
