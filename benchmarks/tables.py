"""`table` against plain reads of the images that it uses, and `compare thresholds` against `evaluate`.

Usage: python benchmarks/tables.py [patients]. The study is copies of one prepared 512 x 512 x 16 scan, 150 by default.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from _harness import PROGRAM, plain_read_s, run_process, stroke_patient

from tissuefate import Study, prepare_study
from tissuefate.base.output import MANIFEST, checksum
from tissuefate.io.images import write_image, write_series
from tissuefate.io.tables import write_table
from tissuefate.simulation.patient import simulate_ct

USED = ("core", "hypoperfused", "followup/infarct", "followup/seen", "regions", "white_matter")
MEASURED = ("tmax", "cbf", "rcbf", "brain", "csf", "vessels")


def rewrite(link, data):
    link.unlink()
    link.write_text(json.dumps(data))


def study_of(root, count):
    scan, truth = simulate_ct(stroke_patient())
    write_series(scan, root / "scan.nii")
    write_image(truth.core, root / "infarct.nii.gz")
    write_table(root / "cohort.csv", [{"patient": "p", "perfusion": "scan.nii", "infarct": "infarct.nii.gz"}])
    study = root / "study"
    prepare_study(root / "cohort.csv", study)
    roster, record = (json.loads((study / name).read_text()) for name in ("study.json", "patients/p/patient.json"))
    manifest = json.loads((study / "patients/p" / MANIFEST).read_text())
    for name in (names := [f"p{number}" for number in range(count)]):
        folder = shutil.copytree(study / "patients/p", study / "patients" / name, copy_function=os.link)
        # With one fingerprint, the copies would count as one person.
        rewrite(folder / "patient.json", record | {"fingerprint": name})
        manifest["files"]["patient.json"] = checksum(folder / "patient.json")
        rewrite(folder / MANIFEST, manifest)
    entries = [roster["patients"][0] | {"id": name, "person": name} for name in names]
    (study / "study.json").write_text(json.dumps(roster | {"patients": entries}))
    # The copies' checksums are then on file, as those of a prepared patient are.
    Study.open(study)
    return study, names


def seconds(study, *words):
    output = study.with_name("-".join(words[:2]))
    return run_process(PROGRAM, *words, study, "-o", output, "--include-review", repeats=1)[0]


def table_is_quick(study, names, images, *options):
    read_s = plain_read_s(*(study / "patients" / name / f"{image}.nii.gz" for name in names for image in images))[1]
    table_s = seconds(study, "table", *options)
    print(f"table {' '.join(options)}: {table_s:.1f} s, {table_s / read_s:.1f} plain reads (target 3)")
    return table_s <= 3 * read_s


def search_is_quick(study):
    """Holding out 150 patients one by one takes very long, so `evaluate` is stopped once it is known to be slower."""
    search_s = seconds(study, "compare", "thresholds")
    evaluate = [PROGRAM, "evaluate", study, "-o", study.with_name("evaluate"), "--include-review"]
    try:
        subprocess.run(evaluate, capture_output=True, check=True, timeout=search_s)
    except subprocess.TimeoutExpired:
        print(f"compare thresholds: {search_s:.1f} s, and evaluate takes longer")
        return True
    print(f"compare thresholds: {search_s:.1f} s, which is longer than evaluate")
    return False


def main(root, count):
    study, names = study_of(root, count)
    plain = table_is_quick(study, names, USED)
    measured = table_is_quick(study, names, USED + MEASURED, "--measure", "rcbf<20% and tmax>6")
    return search_is_quick(study) and plain and measured


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not main(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 150))
