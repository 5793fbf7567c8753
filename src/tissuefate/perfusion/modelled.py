"""The default maps: a model fitted to pooled curves, with each voxel set against its own kind of tissue."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..anatomy.midline import Midline
from ..base.arrays import Array
from ..base.notes import Notes
from ..image import Image, Mask
from ..image.regional import regional_mean
from .aif import FittedAif
from .bayes import posterior_mean
from .bolus import shape_of
from .concentration import Concentration
from .deconvolution import HAEMATOCRIT_OVER_DENSITY, METHODS, SCALE_SENTENCE
from .denoise import Denoised
from .fitting import Problem, refined_peak
from .maps import PerfusionMaps, Uncertainty
from .normal import better_half, relative_to_normal
from .pooling import RADII_MM, Pool
from .vessels import check_healthy_tmax

LATE_S, DEAD_FLOW = 6.0, 0.3  # the trials' thresholds on Tmax and relative CBF
LEAST_REFERENCE = 0.1  # of the tissue: with less that is healthy, there is no reference
_LIVING_FLOW = 0.6  # of the better hemisphere's median: tissue with less is no reference, even if it is on time
_HEALTHY_QUANTILE = 0.4  # of Tmax in the reference, which stays clear of a stenosis on one side
_HEALTHY_S = 3.7  # the most that this may be: a delay of 1 s and an MTT over 5 s
_SEED_ML = 0.5  # the least tissue under DEAD_FLOW that is more than noise
_BLUR_MM = 6.0  # how far pooling can move an edge inward
_AROUND_MM, _SLOPE_MM = 8.0, 2.0  # the level outside an edge is taken this far out, beyond its slope
_VESSEL_MM = 2.5  # a narrower gap in a core is a vessel that fills over it
_EDGE_FLOW = 0.45  # the most that an edge's half-way level may be, lest a core beside normal tissue leak into it
# A lesion's edge reads early by this many s for each unit of relative noise, which widens the pooling, up to a limit.
_EARLY_S, _MOST_EARLY_S = 5.0, 1.2
_LATE_SEED_ML = 2.0  # a smaller piece of delay may be noise, and isn't widened
_FIT_MM = 4.0  # pooled curves this close are alike enough to share a fit
_STEPS_MM = _FIT_MM / 3  # smooths the steps between those fits away
_TIMED_SNR = 4.0  # a weaker bolus has no time of its own, and gets the prior's
_DETAIL_SD = 0.25  # how much a voxel's blood differs from what its brightness predicts
_SENTENCES = (
    "Each curve was divided by the blood volume of healthy tissue of its baseline brightness, and pooled with like "
    f"neighbours within {RADII_MM[-1]:g} mm by adaptive weights smoothing, without vessels or CSF.",
    METHODS["bayes"].sentence,
    "Core, with its edge half-way between its own flow and its surroundings', and the other delayed tissue were "
    "then each pooled on their own and fitted again.",
    "CBF and CBV were scaled to each voxel's own blood volume.",
    SCALE_SENTENCE,
    "Where the bolus didn't stand out from the noise, its times were mostly the prior's: fainter is later.",
    "Relative values were against healthy tissue of the same baseline brightness, allowing for oedema, in the "
    "opposite region of the other hemisphere.",
)


@dataclass(frozen=True, eq=False)
class _Fitted:
    """Maps on the pool's grid, for a voxel of average blood."""

    cbf: Image
    cbv: Image
    tmax: Image
    ttp: Image

    @property
    def mtt(self) -> Image:
        return Image(60 * self.cbv.values / self.cbf.values, self.cbf.grid)


def modelled_maps(
    pool: Pool, contrast: Concentration, denoised: Callable[[], Denoised], aif: FittedAif, notes: Notes
) -> PerfusionMaps:
    """Fit once to find the lesion's parts, pool each part on its own, and fit again."""
    midline, known = contrast.midline, pool.image(pool.variance).measured()
    tissue = ((contrast.brain & contrast.curves.mask) - contrast.fluid).resampled_to(pool.mask.grid)

    first = _fit(pool, [known], aif)
    core = _core(relative_to_normal(first.cbf, _reference(first, tissue, midline), midline), tissue) & known
    late = _late(first.tmax, core, float(np.median(1 / pool.snr[pool.weight > 0].clip(1)))) - core
    pool = pool.within([late, core])
    found = _fit(pool, [known - late - core, late, core], aif)
    reference, blood = _reference(found, tissue, midline), _own_blood(pool, denoised())
    brain = denoised().curves.mask & contrast.brain
    solid = brain - contrast.fluid

    def fine(coarse: Image, region: Mask = solid) -> Image:
        return coarse.resampled_to(brain.grid).within(region)

    def own(coarse: Image) -> Image:
        values = fine(coarse, brain).values * blood
        # The middle of a wide ventricle is out of any pooled curve's reach, and holds no blood.
        return Image(np.where(np.isnan(values) & (brain - solid).values, 0, values), brain.grid)

    for sentence in _SENTENCES:
        notes.method(sentence)
    check_healthy_tmax(float(np.quantile(found.tmax.values_in(reference), _HEALTHY_QUANTILE)), _HEALTHY_S, notes)
    mtt, tmax, noise = fine(found.mtt), fine(found.tmax), pool.image(1 / pool.snr.clip(1))
    ratios = {"rcbf": found.cbf, "rcbv": found.cbv, "rmtt": found.mtt}
    return PerfusionMaps(
        cbf=own(found.cbf),
        cbv=own(found.cbv),
        mtt=mtt,
        tmax=tmax,
        ttp=fine(found.ttp),
        delay=Image(tmax.values - mtt.values / 2, brain.grid),
        untimed=(fine_noise := fine(noise)).above(1 / _TIMED_SNR),
        relative={name: fine(relative_to_normal(image, reference, midline)) for name, image in ratios.items()},
        uncertainty=Uncertainty(
            noise=fine_noise,
            usual_noise=float(np.median(noise.values_in(reference))),
            shading=float(np.std(aif.shading) / np.std(contrast.tissue)),
            bolus_width_s=shape_of(contrast.tissue, contrast.curves.times_s).width_s,
            aif_time_sd_s=aif.time_sd_s,
        ),
    )


def _fit(pool: Pool, regions: list[Mask], aif: FittedAif) -> _Fitted:
    """Fit the mean curve of each small block of each region, and smooth the blocks' steps away within that region."""
    grid, kind = pool.mask.grid, pool.kinds(regions)
    factors = grid.factors_for(_FIT_MM, _FIT_MM)
    block = np.ravel_multi_index(tuple((np.argwhere(pool.mask.values) // factors).T), grid.shape)
    _, group, count = np.unique((block * len(regions) + kind)[kind > 0], return_inverse=True, return_counts=True)
    means = np.column_stack([np.bincount(group, part) / count for part in pool.guide[kind > 0].T])
    curves = (means @ pool.basis.T - aif.shading).astype(np.float32)
    fit = posterior_mean(Problem(curves, aif.curve, 1.0, np.empty(0), 0.0, None, is_pooled=True))

    def image(per_group: Array) -> Image:
        values = np.full(len(kind), np.nan, np.float32)
        values[kind > 0] = per_group[group]
        stepped = pool.image(values)
        for region in regions:
            stepped.values[region.values] = stepped.within(region).smoothed(_STEPS_MM).values[region.values]
        return stepped

    scale = 100 * HAEMATOCRIT_OVER_DENSITY
    return _Fitted(*map(image, (60 * scale * fit.flow, scale * fit.volume, fit.tmax, refined_peak(curves)[1])))


def _reference(found: _Fitted, tissue: Mask, midline: Midline) -> Mask:
    """Tissue on both sides that is on time and has flow; the better hemisphere if there is next to none."""
    half = better_half(found.cbf, tissue & found.cbf.measured(), midline)
    flowing = tissue & found.cbf.above(_LIVING_FLOW * np.median(found.cbf.values_in(half)))
    healthy = flowing - found.tmax.above(LATE_S)
    return healthy if healthy.count > LEAST_REFERENCE * half.count else half


def _core(flow: Image, tissue: Mask) -> Mask:
    """Tissue under ``DEAD_FLOW``, out to its true edge: blur leaves an edge half-way between the levels either side."""
    seeds, capped = (flow.below(DEAD_FLOW) & tissue).without_specks(_SEED_ML), Image(flow.values.clip(0, 1), flow.grid)
    around = (seeds.dilated(_AROUND_MM) - seeds.dilated(_SLOPE_MM)) & tissue
    inside, outside = (regional_mean(capped, region, _AROUND_MM).values for region in (seeds, around))
    half_way = np.clip(np.nan_to_num((inside + outside) / 2), DEAD_FLOW, _EDGE_FLOW)
    return (Mask(flow.values < half_way, flow.grid) & seeds.dilated(_BLUR_MM)).closed(_VESSEL_MM, in_plane=True)


def _late(tmax: Image, core: Mask, noise: float) -> Mask:
    """Tissue over ``LATE_S``, out to its true edge, which reads early once it is pooled with taller healthy curves."""
    late, early_s = tmax.above(LATE_S) | core, min(_EARLY_S * noise, _MOST_EARLY_S)
    return late | (tmax.above(LATE_S - early_s) & late.without_specks(_LATE_SEED_ML).dilated(_BLUR_MM))


def _own_blood(pool: Pool, denoised: Denoised) -> Array:
    """Each voxel's blood against its pooled curve's: what its brightness predicts, moved toward what it shows."""
    curves, grid = denoised.curves, denoised.curves.mask.grid
    pooled = np.column_stack(
        [pool.image(part).resampled_to(grid).values[curves.mask.values] for part in pool.guide.T[:2]]
    )
    expected = pool.blood.resampled_to(grid).values[curves.mask.values]
    trust = (denoised.noise / _DETAIL_SD) ** 2 + 1e-12
    shown = (curves.values @ pool.basis[:, :2] * pooled).sum(axis=1)
    return curves.image(np.maximum((shown + trust * expected) / (np.square(pooled).sum(axis=1) + trust), 0)).values
