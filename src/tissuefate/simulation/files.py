"""One simulated patient on disk: scans, masks, a follow-up, and the truth behind them."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..image import Image, Mask
from ..io.images import write_image, write_series
from .cohort import CohortMember, CohortPlan, draw_member, drawn_masks, nihss, outcome
from .dwi import simulate_dwi
from .followup import Kind, simulate_followup
from .mri import simulate_mr
from .patient import Truth, simulate_ct

_TRUE_MASKS = ("brain", "parenchyma", "left", "hypoperfused", "core")
_TRUE_MAPS = ("white_share", "cbf", "cbv", "tmax", "rcbf", "normal_cbf")
_MIXED: dict[str, tuple[Kind, ...]] = {"ct": ("ct", "dwi"), "mr": ("flair", "dwi")}


def write_member(plan: CohortPlan, root: Path, number: int) -> dict[str, Any]:
    """Gives the patient's row of the cohort table."""
    member = draw_member(plan, number)
    scans, truths = root / "scans" / member.id, root / "truth" / member.id
    for folder in (scans, truths):
        folder.mkdir(parents=True, exist_ok=True)
    truth, columns = _write_admission(member, plan, scans)
    probability, infarct = outcome(member, truth, null=plan.null)
    facts: dict[str, Any] = {"side": truth.side, "group": member.group, **asdict(member.course)}
    images: dict[str, Image | Mask] = {**drawn_masks(truth), "infarct": infarct}
    if plan.followup != "none":
        kind = _MIXED[plan.modality][number % 2] if plan.followup == "mixed" else plan.followup
        followup = simulate_followup(member.patient.head, infarct, kind, member.seed)
        images |= {"followup": followup.image, "infarct": followup.infarct}
        facts |= {"followup": kind, "followup_to_admission": followup.to_admission.matrix.tolist()}
    for name, image in images.items():
        write_image(image, scans / f"{name}.nii.gz")
    columns += [name for name in images if plan.masks or name in ("followup", "infarct")]

    known = {name: getattr(truth, name) for name in _TRUE_MASKS + _TRUE_MAPS}
    known.update(probability=probability, infarct=infarct)
    for name, image in known.items():
        write_image(image, truths / f"{name}.nii.gz")
    facts |= {f"{name}_ml": known[name].volume_ml for name in ("core", "hypoperfused", "infarct")}
    (truths / "truth.json").write_text(json.dumps(facts, indent=1) + "\n")
    true_maps = {name: f"truth/{member.id}/{name}.nii.gz" for name in ("cbf", "cbv", "tmax")}
    return {
        "patient": member.id,
        **{name: f"scans/{member.id}/{name}.nii.gz" for name in columns},
        **(true_maps | {"maps_source": "the simulator's truth"} if plan.true_maps else {}),
        "group": member.group,
        "treatment": member.treatment,
        "recanalised": "no" if member.course.reperfusion_minutes is None else "yes",
        "tici": member.tici,
        "age": member.age,
        "sex": member.sex,
        "nihss": nihss(member),
        "onset_minutes": member.course.onset_minutes,
    }


def _write_admission(member: CohortMember, plan: CohortPlan, folder: Path) -> tuple[Truth, list[str]]:
    scan, truth = (simulate_ct if plan.modality == "ct" else simulate_mr)(member.patient)
    write_series(scan, folder / "perfusion.nii.gz")
    if plan.modality == "ct":
        return truth, ["perfusion"]
    low, high = simulate_dwi(member.patient.head, scan.series.grid, drawn_masks(truth)["core"])
    write_image(high, folder / "dwi.nii.gz")
    write_image(Image(1000 * np.log(low.values / high.values), low.grid), folder / "adc.nii.gz")
    return truth, ["perfusion", "dwi", "adc"]
