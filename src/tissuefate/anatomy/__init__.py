"""Brain, CSF, midline, registration and the atlas."""
