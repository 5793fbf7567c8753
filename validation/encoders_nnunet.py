"""A model that the real nnunetv2 plans and saves must give the same stage-3 features through us as through it.

Give the Python of an environment that has nnunetv2 in NNUNET_PYTHON. Without it, nothing is checked.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

IS_RESIDUAL = {"ExperimentPlanner": False, "nnUNetPlannerResEncM": True}
_REFERENCE = """
import json, pathlib, sys
import numpy as np, SimpleITK as sitk, torch
from acvl_utils.cropping_and_padding.padding import pad_nd_image
from nnunetv2.experiment_planning.plan_and_preprocess_api import extract_fingerprints, plan_experiments
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

root, planner = pathlib.Path(sys.argv[1]), sys.argv[2]
frames, raw = np.load(root / "frames.npy"), root / "raw" / "Dataset001_CTP"
for part in ("imagesTr", "labelsTr"):
    (raw / part).mkdir(parents=True)
files = {f"imagesTr/one_{n:04d}": frame for n, frame in enumerate(frames)}
for name, values in (files | {"labelsTr/one": np.digitize(frames[0], [40, 50]).astype(np.uint8)}).items():
    image = sitk.GetImageFromArray(values)
    image.SetSpacing((1.2, 1.2, 5.0))
    sitk.WriteImage(image, raw / f"{name}.nii.gz")
channels = dict(enumerate(["CT", "zscore", "rescale_to_0_1", "noNorm"]))
labels = {"background": 0, "penumbra": 1, "core": 2}
dataset = {"channel_names": channels, "labels": labels, "numTraining": 1, "file_ending": ".nii.gz"}
(raw / "dataset.json").write_text(json.dumps(dataset))
extract_fingerprints([1], num_processes=1)
name = plan_experiments([1], planner)
plans, dataset = (json.loads(path.read_text()) for path in (next(root.rglob(f"{name}.json")), raw / "dataset.json"))
trainer = nnUNetTrainer(plans | {"continue_training": False}, "2d", 0, dataset, torch.device("cpu"))
(cases := pathlib.Path(trainer.preprocessed_dataset_folder)).mkdir()
(cases / "one.b2nd").touch()  # The trainer only looks at the ending.
trainer.initialize()
trainer.network(torch.randn(2, 4, *plans["configurations"]["2d"]["patch_size"]))[0].square().mean().backward()
trainer.optimizer.step()
trainer.logger.log("train_losses", np.float32(0.5), 0)
trainer._best_ema = np.float64(0.5)
model = pathlib.Path(trainer.output_folder_base)
trainer.save_checkpoint(str(model / "fold_0" / "checkpoint_final.pth"))
for name, data in {"plans": plans, "dataset": dataset}.items():
    (model / f"{name}.json").write_text(json.dumps(data))

predictor = nnUNetPredictor(device=torch.device("cpu"))
predictor.initialize_from_trained_model_folder(str(model), [0])
predictor.network.load_state_dict(predictor.list_of_parameters[0])
chosen = predictor.configuration_manager
for pixel_mm in (1.2, 1.0):
    facts = {"spacing": [5.0, pixel_mm, pixel_mm]}
    data = chosen.preprocessor_class(verbose=False).run_case_npy(
        frames, None, facts, predictor.plans_manager, chosen, dataset
    )[0]
    padded = pad_nd_image(torch.from_numpy(data[:, 1]), chosen.patch_size, "constant", {"value": 0})
    np.save(root / f"{pixel_mm}.npy", predictor.network.eval().encoder(padded[None])[3][0].detach().numpy())
"""


def main(root, python, planner):
    from tissuefate.image import Grid, Mask
    from tissuefate.networks.encoder import Encoder
    from tissuefate.networks.inputs import NetworkInput
    from tissuefate.study import BrainSeries

    y, x = np.indices((96, 96))
    brain = np.repeat([np.hypot(y - 50, 1.2 * (x - 45)) < 36], 3, axis=0)
    frames = (np.random.default_rng(0).normal(40, 8, (4, *brain.shape)).round() * brain).astype(np.float32)
    np.save(root / "frames.npy", frames)
    places = {f"nnUNet_{name}": str(root / name) for name in ("raw", "preprocessed", "results")}
    command = [python, "-c", _REFERENCE, root, planner]
    subprocess.run(command, env=os.environ | places, check=True, stdout=subprocess.DEVNULL)
    encoder, errors = Encoder.load(next(root.glob("results/*/*"))), []
    for pixel_mm in (1.2, 1.0):
        mask, times_s = Mask(brain, Grid.upright(brain.shape, (5.0, pixel_mm, pixel_mm))), np.arange(4.0)
        series = BrainSeries(mask, times_s[:, None] + np.zeros(3), times_s, times_s, 0, frames[:, brain].T, 1.0)
        theirs = np.load(root / f"{pixel_mm}.npy")
        places = np.indices(theirs.shape[1:]).reshape(2, -1) * encoder.steps(1)[:, None]
        (ours,) = encoder.embed(NetworkInput(series, encoder.spec).slice(1), *places)
        errors.append(np.abs(ours.T.reshape(theirs.shape) - theirs).max())
        print(f"{planner}, pixels of {pixel_mm} mm, {theirs.shape}: largest difference {errors[-1]:.1e}")
    return max(errors) < 1e-4 and encoder.spec.unet.residual == IS_RESIDUAL[planner]


if __name__ == "__main__":
    if "NNUNET_PYTHON" not in os.environ:
        print("Skipped: NNUNET_PYTHON doesn't name a Python that has nnunetv2.")
        sys.exit(0)
    agrees = True
    for planner in IS_RESIDUAL:
        with tempfile.TemporaryDirectory() as scratch:
            agrees &= main(Path(scratch), os.environ["NNUNET_PYTHON"], planner)
    sys.exit(0 if agrees else "The features differ from nnU-Net's.")
