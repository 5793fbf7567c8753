"""Tests, agreement and folds by patient."""
