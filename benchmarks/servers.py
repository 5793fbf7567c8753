"""`review` and `receive` on the usual scan and a small one, as a user waits for them. `receive` needs DCMTK."""

import json
import re
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import peers
from _harness import PROGRAM, best_of, run_process, stroke_patient, verdicts
from tables import study_of

from tissuefate import prepare_study
from tissuefate.io.dicom.write import write_dicom
from tissuefate.simulation.patient import simulate_ct

SCANS = {"small": (128, 8, 8.0), "usual": (512, 16, 5.0)}
QUIET_S = 2


def review_s(scan):
    """The longest wait for a patient's images, and for new maps from another AIF."""
    table, log = scan.with_suffix(".csv"), scan.with_suffix(".txt")
    table.write_text("patient,perfusion\n" + "".join(f"p{number},{scan.name}\n" for number in range(3)))
    study = prepare_study(table, scan.with_suffix(".study")).study.folder
    with peers.running([PROGRAM, "review", study], log):
        peers.until(lambda: "http://" in log.read_text())
        link, opener = re.search(r"http://\S+", log.read_text())[0], build_opener(ProxyHandler({}))

        def ask(path, body=None, **query):
            with opener.open(f"{link}{path}?{urlencode(query)}", body and json.dumps(body).encode()) as answer:
                return json.load(answer)

        def show(name):
            ask("images", id=name, result=ask("patient", id=name)["result"])

        show("p0")
        next_s = max(best_of(lambda name=name: show(name), 1) for name in ("p1", "p2"))
        ask("candidates", id="p2")
        return next_s, max(best_of(lambda n=n: ask("try", {"id": "p2", "candidate": n}), 1) for n in range(2))


def start_s(study):
    """From the command to the whole table."""
    log, start = study.with_suffix(".txt"), time.monotonic()
    with peers.running([PROGRAM, "review", study], log):
        peers.until(lambda: "http://" in log.read_text())
        build_opener(ProxyHandler({})).open(re.search(r"http://\S+", log.read_text())[0] + "table").close()
        return time.monotonic() - start


def receive_s(root, size):
    """From the end of the quiet time to the result, for the second patient that a node gets."""
    with peers.node(root / f"node-{size}", "--quiet", QUIET_S) as node:
        for number in (1, 2):
            patient = replace(stroke_patient(*SCANS[size]), take=number)
            write_dicom(simulate_ct(patient)[0], export := root / f"{size}-{number}")
            peers.storescu(node.port, export).check_returncode()
            start = time.monotonic() + QUIET_S
            peers.until(lambda number=number: node.said().count("has quality") == number)
        return time.monotonic() - start, export


def main(root):
    checks = []
    for size in SCANS:
        node_s, scan = receive_s(root, size)
        alone_s = run_process(PROGRAM, "perfusion", scan, "--dicom", "-o", root / f"alone-{size}")[0]
        next_s, aif_s = review_s(scan)
        checks += [
            (f"{size}: receive, {node_s:.1f} s, against perfusion --dicom", node_s / alone_s, 0, 1),
            (f"{size}: review's next patient, s", next_s, 0, 1),
            (f"{size}: review's new AIF to new maps, s", aif_s, 0, 3),
        ]
    print(f"review starts on 1,000 patients in {start_s(study_of(root, 1000)[0]):.1f} s")
    return verdicts(checks)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder)))
