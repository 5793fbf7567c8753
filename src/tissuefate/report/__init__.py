"""Pictures and pages. Nothing is measured here."""
