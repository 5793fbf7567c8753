import os
import socket
import sys
import threading
import time

import pytest

from tissuefate import InputError
from tissuefate.base import jobs
from tissuefate.base.jobs import Crashed, run_jobs
from tissuefate.base.sharing import locked, replacing


def test_only_the_task_that_kills_its_process_is_marked(tmp_path):
    def task(number):
        first_try = not (tmp_path / str(number)).exists()
        (tmp_path / str(number)).touch()
        if number == 1 or (number == 2 and first_try):
            os._exit(1)
        return number, os.environ["OMP_NUM_THREADS"]

    results, threads = dict(run_jobs(task, range(4), jobs=2)), str(max(jobs.cores() // 2, 1))
    assert results == {0: (0, threads), 1: Crashed(), 2: (2, threads), 3: (3, threads)}


def test_tasks_that_wouldnt_fit_in_memory_together_take_turns(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "100")
    assert jobs.memory_bytes() == 100 * 2**20
    assert len({pid for _, pid in run_jobs(lambda _: os.getpid(), range(3), jobs=3, needs_bytes=[60e6] * 3)}) == 1


def test_dask_gives_every_result():
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=1, scheduler_kwargs={"dashboard": False}, worker_dashboard_address=None, **options
    ) as cluster:
        assert dict(run_jobs(abs, [-1, -2, -2], scheduler=cluster.scheduler_address)) == {0: 1, 1: 2, 2: 2}


def test_what_cant_run_is_refused(monkeypatch):
    with pytest.raises(InputError, match="--jobs"):
        list(run_jobs(abs, [1], jobs=0))
    pytest.importorskip("distributed")
    monkeypatch.setattr(jobs, "_CONNECT_S", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="no Dask scheduler answers"):
            list(run_jobs(abs, [1], scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}"))
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"install .*\[cluster\]"):
        list(run_jobs(abs, [1], scheduler="unused"))


def test_a_lock_lets_one_in_at_a_time(tmp_path):
    events = []

    def visit():
        with locked(tmp_path / "lock"):
            events.append("in")
            time.sleep(0.02)
            events.append("out")

    threads = [threading.Thread(target=visit) for _ in range(3)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert events == ["in", "out"] * 3
    with pytest.raises(InputError, match="can be locked"), locked(tmp_path / "gone" / "lock"):
        pass


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def write():
        with replacing(tmp_path / "file") as partial:
            partial.write_text("half")
            raise OSError("disk full")

    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="disk full"):
        write()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
