"""An admission diffusion scan of a simulated head."""

import numpy as np

from ..image import Grid, Image, Mask
from .head import Head, ripples

# Each tissue's signal at b = 0, against white matter's, and its ADC in 10⁻⁶ mm²/s. Fat is suppressed, but not wholly.
_TISSUES = {
    "white": (1.0, 720), "grey": (1.3, 850), "csf": (3.0, 3000), "artery": (0.3, 3000), "vein": (0.5, 3000),
    "muscle": (0.6, 1400), "fat": (0.25, 100), "bone": (0.03, 500),
}  # fmt: skip


def simulate_dwi(
    head: Head, grid: Grid, core: Mask | None = None, *, core_adc: float = 450.0, snr: float = 40.0
) -> list[Image]:
    """Trace images at b = 0 and 1000, with a coil's shading and Rician noise. ``snr`` is white matter's at 0.

    The parenchyma in ``core`` has the ADC ``core_adc``, and its T2 hasn't yet changed, as in the first hours.
    """
    rng = np.random.default_rng([head.seed, 8])
    layers = int(np.ceil(grid.spacing_mm[0] / 2))
    step = np.diag([1 / layers, 1, 1, 1])
    step[0, 3] = (1 / layers - 1) / 2
    tissues = head.tissues(Grid((grid.shape[0] * layers, *grid.shape[1:]), grid.affine @ step))
    dead = 0 if core is None else core.resampled_to(tissues.grid).values
    shading = np.exp(0.1 * ripples(tissues.mni, rng, 350.0))

    def image_at(b: float) -> Image:
        signals = {name: s0 * np.exp(-b * adc / 1e6) for name, (s0, adc) in _TISSUES.items()}
        slowed = signals | {name: _TISSUES[name][0] * np.exp(-b * core_adc / 1e6) for name in ("white", "grey")}
        signal = np.where(dead, tissues.mix(slowed).values, tissues.mix(signals).values) * shading
        real, imaginary = rng.standard_normal((2, *grid.shape), np.float32) / snr
        return Image(500 * np.hypot(Image(signal, tissues.grid).binned((layers, 1, 1)).values + real, imaginary), grid)

    return [image_at(b) for b in (0, 1000)]
