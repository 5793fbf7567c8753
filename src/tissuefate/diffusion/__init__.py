"""From diffusion-weighted images to ADC and the infarct core."""
