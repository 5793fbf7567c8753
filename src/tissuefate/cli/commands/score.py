import json
from dataclasses import asdict
from math import isnan
from typing import Annotated

import typer


def command(
    predicted: Annotated[str, typer.Argument(help="A mask, or a folder of masks. FILE:2 picks a label.")],
    true: Annotated[str, typer.Argument(help="The true mask, or a folder with files of the same names.")],
    brain: Annotated[
        str | None, typer.Option(help="Count true negatives only in this mask, or folder of them.")
    ] = None,
    lesion_iou: Annotated[float, typer.Option(help="The intersection over union at which lesions match.")] = 0.2,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with null for what is undefined.")] = False,
) -> None:
    """Dice and the other metrics, for two masks or two folders."""
    from ...workflows.scoring import score_masks

    scores = score_masks(predicted, true, brain=brain, lesion_iou=lesion_iou)
    cases, means = {name: asdict(case) for name, case in scores.cases.items()}, scores.mean()
    notes = [note.text for note in scores.notes.remarks]
    if as_json:
        whole = {
            "cases": {name: _defined(case) for name, case in cases.items()},
            "mean": _defined({metric: mean for metric, (mean, _) in means.items()}),
            "n": {metric: count for metric, (_, count) in means.items()},
        }
        print(
            json.dumps({**(_defined(cases[""]) if "" in cases else whole), "notes": notes}, indent=2, allow_nan=False)
        )
        return
    for metric, (mean, count) in means.items():
        value = "undefined" if isnan(mean) else f"{round(mean, 4):g}"
        print(f"{metric:26}{value:>10}" + ("" if "" in cases else f"   mean of {count} of {len(cases)}"))
    for note in notes:
        print(f"Note: {note}")


def _defined(metrics: dict[str, float]) -> dict[str, float | None]:
    return {name: None if isnan(value) else value for name, value in metrics.items()}
