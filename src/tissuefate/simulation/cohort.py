"""The members of a simulated cohort: their strokes, treatments, clinical data and outcomes."""

from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from ..base.checks import check_fields
from ..image import Image, Mask
from .fate import Course, draw_infarct, infarct_probability, null_probability
from .mri import MR_PROTOCOL
from .patient import SimulatedPatient, Truth, random_lesion, random_patient

FollowUpKind = Literal["mixed", "ct", "dwi", "flair", "none"]

_RANGES = {"patients": (1, 5000), "seed": (0, 10**9), "matrix": (64, 512), "slices": (4, 64), "slice_mm": (1, 12)}
# Groups take turns, so that even a small cohort has them all.
_GROUPS = ("IAR", "NR", "IVR")


@dataclass(frozen=True, kw_only=True)
class CohortPlan:
    """Each field is the option of ``tissuefate simulate`` with the same name.

    Attributes:
        patients: How many. Every experiment runs on 15.
        modality: "ct", or "mr", which comes with DWI and ADC.
        seed: The same seed gives the same patients.
        matrix: Pixels across a slice; by default 256 for CT and 128 for MRI.
        slices: By default 8 to 16 for CT, and 20 for MRI.
        slice_mm: Their thickness; by default 5.
        followup: "mixed", "ct", "dwi" or "flair". With "none" the infarct is in admission space, which is far quicker.
        masks: List the true admission masks in the table, as if drawn.
        true_maps: List the true CBF, CBV and Tmax, as if imported.
        null: Make fate independent of tissue.
    """

    patients: int = 15
    modality: Literal["ct", "mr"] = "ct"
    seed: int = 0
    matrix: int | None = None
    slices: int | None = None
    slice_mm: float | None = None
    followup: FollowUpKind = "mixed"
    masks: bool = True
    true_maps: bool = False
    null: bool = False

    def __post_init__(self) -> None:
        check_fields(self, {"modality": ("ct", "mr"), "followup": get_args(FollowUpKind)}, _RANGES)


@dataclass(frozen=True)
class CohortMember:
    """One patient of a cohort, who is the same however many others there are."""

    id: str
    patient: SimulatedPatient
    course: Course
    group: str
    treatment: str
    tici: str
    age: int
    sex: str

    @property
    def seed(self) -> int:
        return self.patient.head.seed


def draw_member(plan: CohortPlan, number: int) -> CohortMember:
    """The cohort's patient at ``number``, from 0. Every one has a stroke."""
    seed = 100_000 * (plan.seed + 1) + number
    rng, patient = np.random.default_rng([seed, 10]), random_patient(seed)
    sizes: dict[str, Any] = {name: size for name in ("matrix", "slices", "slice_mm") if (size := getattr(plan, name))}
    protocol = replace(patient.protocol if plan.modality == "ct" else MR_PROTOCOL, **sizes)
    # A pixel that is twice as wide collects four times the photons.
    noise_hu = patient.noise_hu * min(protocol.matrix / patient.protocol.matrix, 1)
    spare = random_lesion(rng)
    group = _GROUPS[number % len(_GROUPS)]
    onset_minutes = round(float(np.clip(rng.lognormal(np.log(95 if group == "IVR" else 150), 0.5), 30, 720)))
    wait_minutes = {"IAR": rng.uniform(40, 90), "IVR": rng.uniform(60, 150), "NR": None}[group]
    return CohortMember(
        id=f"sim{number + 1:03d}",
        patient=replace(patient, lesion=patient.lesion or spare, protocol=protocol, noise_hu=noise_hu),
        course=Course(onset_minutes, wait_minutes),
        group=group,
        treatment=str(rng.choice(["IA", "IV"])) if group == "NR" else group[:2],
        tici=str(rng.choice(["0", "1", "2a"] if group == "NR" else ["2b", "2c", "3"])),
        age=int(np.clip(rng.normal(64 + 20 * patient.head.atrophy, 10), 25, 98)),
        sex=str(rng.choice(["F", "M"])),
    )


def nihss(member: CohortMember) -> int:
    """A stroke scale that grows with the territory, and is higher for the dominant hemisphere."""
    lesion = member.patient.lesion
    assert lesion is not None
    mean = 0.38 * lesion.radius_mm + 2 * (lesion.side == "left")
    return int(np.clip(np.random.default_rng([member.seed, 11]).normal(mean, 3), 1, 35))


def outcome(member: CohortMember, truth: Truth, *, null: bool) -> tuple[Image, Mask]:
    """Each voxel's true probability of infarction, and the infarct that came of it."""
    if null:
        probability = null_probability(truth)
        return probability, draw_infarct(probability, member.seed, shared=0.0)
    probability = infarct_probability(truth, member.course)
    return probability, draw_infarct(probability, member.seed)


def drawn_masks(truth: Truth) -> dict[str, Mask]:
    """The true regions as they would be outlined: solid, over the small vessels and sulci inside them."""
    core, hypoperfused = (mask.closed(2.5, in_plane=True) & truth.brain for mask in (truth.core, truth.hypoperfused))
    opposite = ~truth.left if truth.side == "left" else truth.left
    return {"core": core, "penumbra": hypoperfused - core, "healthy": (truth.parenchyma & opposite) - hypoperfused}
