"""The bi-temporal analysis, and the commands under ``encoder``, whose networks give it features and masks."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option, echo

import tissuefate as tf

from .options import OpenStudy, Output, Picked, from_options, given, numbers
from .terminal import conclude, progress_bar


def evolution(
    study: OpenStudy,
    output: Output,
    who: Picked,
    encoder: Annotated[
        list[Path] | None, Option(help="A trained encoder or nnU-Net v2 folder. May be repeated.")
    ] = None,
    masks: Annotated[Path | None, Option(help="Core and penumbra from `encoder segment`.")] = None,
    protocol: Annotated[
        Literal["default", "published"], Option(help="The paper's own statistics can find effects in noise.")
    ] = "default",
    margin_mm: Annotated[float, Option(help="Left out on both sides of the infarct's border; at least a pixel.")] = 2.0,
    tile_mm: Annotated[float, Option(help="The side of the squares that the default protocol compares.")] = 4.0,
    pooling: Annotated[Literal["max", "mean", "median"], Option(help="From pixels to a region or tile.")] = "max",
    glcm: Annotated[str, Option(help="paper, all, select (on a third of the people), or names with commas.")] = "paper",
    window: Annotated[str, Option(help="GLCM: the HU that are kept.")] = "0,100",
    scale: Annotated[float, Option(help="GLCM: the window is stretched to 0 up to this.")] = 255.0,
    bin_width: Annotated[float, Option(help="GLCM: on that scale.")] = 8.0,
    stride: Annotated[int, Option(help="mJ-Net: embed every nth pixel of every nth row.")] = 1,
    seed: Annotated[int, Option(help="For tiles, selection and t-SNE.")] = 0,
) -> None:
    """Compare, at admission, tissue that recovers with tissue that dies. It needs perfusion scans and infarct masks."""
    settings = from_options(tf.EvolutionSettings, locals() | {"window": numbers(window, "--window")})
    options = given(encoders=encoder, masks=masks, **who)
    with progress_bar("Describing") as progress:
        found = tf.analyse_evolution(study, output, settings, progress=progress, **options)
    echo(f"Analysed {len(found.study)} patients; {len(found.study.left_out)} are out.\n{found.headline}")
    conclude(found.notes, output / "report.html")


def train(
    study: OpenStudy,
    output: Annotated[Path, Option("--output", "-o", help="The encoder's folder. Its name names its features.")],
    who: Picked,
    architecture: Annotated[Literal["mjnet", "nnunet"], Option(help="mJ-Net (2D + time), or the 2D nnU-Net.")],
    minutes: Annotated[float | None, Option(help="How long to train, 60 by default. With --steps, a pause.")] = None,
    steps: Annotated[int | None, Option(help="Train for so many batches, which is exactly repeatable.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the training in the output folder.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the encoder that is in the folder.")] = False,
    preprocessing: Annotated[
        Literal["pooled", "window", "bolus", "equalised", "equalised-z"],
        Option(
            help="Deconvolved, against normal tissue; 0 to 100 HU; that, scaled by the bolus; or equalised. "
            "equalised-z is the bi-temporal paper's."
        ),
    ] = "pooled",
    align: Annotated[bool, Option(help="Count time from the artery's peak, not from the scan's start.")] = True,
    frames: Annotated[int, Option(help="Every scan is resampled to so many.")] = 30,
    pixel_mm: Annotated[float | None, Option(help="If pooled, by default 1.8 (mjnet) or 0.7 (nnunet).")] = None,
    batch: Annotated[int | None, Option(help="By default 32 for mjnet; 8 for nnunet, or 2 unless pooled.")] = None,
    seed: Annotated[int, Option(help="For the split, the first weights and the batches.")] = 0,
) -> None:
    """Learn core and penumbra from CT perfusion scans. Keep the patients whom you will analyse out with --exclude."""
    settings, shown = from_options(tf.TrainingSettings, locals()), set[int]()

    def progress(done: float, latest: Any) -> None:
        if (percent := int(100 * done)) not in shown:
            shown.add(percent)
            bar(percent, 100)
        if latest:
            whole, core = (
                "none" if one is None else f"{one:.2f}" for one in (latest.dice_hypoperfused, latest.dice_core)
            )
            print(f"Step {latest.step}: loss {latest.loss:.3f}, validation Dice {whole} (core {core})", flush=True)

    with progress_bar("Training, per cent") as bar:
        found = tf.train_encoder(study, output, settings, resume=resume, overwrite=overwrite, progress=progress, **who)
    for out in found.study.left_out:
        if out.status != "not picked":
            echo(f"Out: {out.id}. {out.reason}")
    for region, score in found.spec.unlearnt().items():
        echo(f"Note: it has hardly learnt {region}: its validation Dice is {score:.2f}. Train for longer.")
    echo("Finished." if found.spec.finished else "Paused. Go on with --resume.")
    echo((output / "report.html").resolve())


def segment(
    encoder: Annotated[Path, Argument(help="A trained encoder, or an nnU-Net v2 model folder.")],
    study: OpenStudy,
    output: Output,
    who: Picked,
) -> None:
    """Core and penumbra from raw CT perfusion, by a network. `evolution --masks` takes the result."""
    with progress_bar("Segmenting") as progress:
        found = tf.segment_with_encoder(encoder, study, output, progress=progress, **who)
    echo(f"{found.headline}.")
    conclude(found.notes, output / "segmentation.csv")
