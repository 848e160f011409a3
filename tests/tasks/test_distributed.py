import json
import os
import signal
from contextlib import closing
from functools import partial
from urllib.request import urlopen

import pytest
from distributed import Client

from pipeline.collection.clips import Video
from pipeline.errors import PipelineError
from pipeline.execution.cluster import Cluster
from pipeline.execution.sandbox import Call, Setup
from pipeline.execution.workers import Workers
from pipeline.modalities.activity import Activity
from pipeline.stages.extract import extract_video
from pipeline.storage.files import digest_of
from pipeline.workflows.evaluate import evaluate
from tests.cameras import crossing, record
from tests.support import assert_same_results, free_port, is_listening, luigi, read_rows, run_here, running, wait_until

pytestmark = pytest.mark.slow


def test_a_cluster_that_loses_a_worker_gives_the_results_of_a_local_run(evaluated, tmp_path, scheduler):
    doomed, _ = scheduler.add_worker(), scheduler.add_worker()
    flags = evaluated.flags | {
        "workdir": tmp_path / "work",
        "output_dir": tmp_path / "out",
        "cluster": scheduler.address,
    }
    with Client(scheduler.address, timeout=60) as client:
        client.wait_for_workers(2, timeout=60)
        with running("Evaluate", **flags) as run:
            wait_until(lambda: len(list(tmp_path.glob("work/rtm-cache/summaries/*/*/*.npz"))) >= 3, every=0.05)
            os.killpg(doomed.pid, signal.SIGKILL)
        assert run.returncode == 0, run.stderr
        assert len(client.nthreads()) == 1
    assert_same_results(flags["output_dir"], evaluated.results)


def test_events_are_the_same_on_a_cluster(tmp_path, scheduler):
    scheduler.add_worker()
    record(tmp_path / "videos/a.mp4", 3, 20, [crossing(3, 2), crossing(12, 2)], size=(256, 144))
    for name, flags in {"here": {}, "there": {"cluster": scheduler.address}}.items():
        folders = {"workdir": tmp_path / f"{name}-work", "output_dir": tmp_path / name}
        luigi("Events", collection=tmp_path / "videos", export="clips", **folders, **flags)
    assert read_rows(tmp_path / "there/spans.csv") == read_rows(tmp_path / "here/spans.csv")
    assert len(list(tmp_path.glob("there/clips/activity/*"))) == 2


def test_each_fault_of_a_cluster_stops_the_run_with_its_cause(tmp_path, scheduler, capsys, caplog, monkeypatch):
    monkeypatch.setattr("pipeline.execution.workers._SECONDS_BETWEEN_CHECKS", 0.1)

    def outcome(function, *arguments, patience=60, reads=()):
        with closing(Workers(tmp_path, cluster=scheduler.address, patience=patience)) as workers:
            return dict(workers.map("Test", function, {0: Call(arguments, reads)}))[0]

    (tmp_path / "bare.py").write_text("import sys\nsys.modules['pipeline'] = None")
    bare = scheduler.add_worker("--preload", tmp_path / "bare.py")
    with pytest.raises(PipelineError, match=r"cannot run this program \(.*pipeline.*\); install the same release"):
        outcome(abs, 1)
    bare.kill()
    with pytest.raises(PipelineError, match="has had no workers for"):
        outcome(abs, 1, patience=0.2)
    assert "has no workers; waiting" in capsys.readouterr().err

    scheduler.add_worker(), scheduler.add_worker()
    assert isinstance(outcome(int, "its own fault").exception(), ValueError)
    with pytest.raises(PipelineError, match=r"the Dask worker on .* cannot see .*unmounted"):
        outcome(abs, 1, reads=(tmp_path / "unmounted",))
    with closing(Workers(tmp_path, cluster=scheduler.address)) as workers:
        assert workers.run_all("Test", abs, {0: Call((-1,))}) == {0: 1}
        with pytest.raises(PipelineError, match=r"several Dask workers of .* died"):
            outcome(exec, "import os, time; os.kill(os.getppid(), 9); time.sleep(5)")
        monkeypatch.setattr("pipeline.execution.cluster._ANSWER_SECONDS", 0.2)
        monkeypatch.setattr("pipeline.execution.cluster._CONNECT_SECONDS", 1)
        with closing(Cluster(scheduler.address, tmp_path, patience=60)) as cluster:
            scheduler.send_signal(signal.SIGSTOP)
            with pytest.raises(PipelineError, match="lost the Dask scheduler"):
                cluster.check()
            scheduler.kill()
        with pytest.raises(PipelineError, match="lost the Dask scheduler"):
            workers.run_all("Test", abs, {0: Call((-1,))})
    assert "Traceback" not in capsys.readouterr().err + caplog.text


def test_a_worker_sets_up_once_and_outside_any_time_limit(tmp_path, scheduler):
    scheduler.add_worker()
    log = tmp_path / "setups"
    slow = Setup(partial(exec, f"import time; time.sleep(1.2); print(file=open({str(log)!r}, 'a'))"))
    with closing(Workers(tmp_path, cluster=scheduler.address)) as workers:
        workers.run_all("Test", abs, dict.fromkeys(range(3), Call((1,), seconds=1, setup=slow)))
    assert log.read_text() == "\n"


def test_a_file_with_other_inode_numbers_and_times_is_read_unless_its_bytes_differ(evaluated, tmp_path):
    path = next(evaluated.collection.rglob("*.mp4"))
    extract_video(
        Video(digest_of(path), path, "as another machine saw it"), 1, [], tmp_path / "summary", Activity(), None
    )
    assert (tmp_path / "summary").exists()
    with pytest.raises(OSError, match="changed while being read"):
        extract_video(
            Video("of other bytes", path, "as another machine saw it"), 1, [], tmp_path / "other", Activity(), None
        )


def test_an_address_without_a_scheduler_is_an_error(evaluated, tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.execution.cluster._CONNECT_SECONDS", 0.2)
    flags = evaluated.flags | {"workdir": tmp_path, "output_dir": tmp_path, "cluster": f"127.0.0.1:{free_port()}"}
    with pytest.raises(PipelineError, match=r"no Dask scheduler answers at 127\.0\.0\.1"):
        run_here(evaluate, **flags)


def test_evaluate_runs_under_luigid(project, evaluated, serve):
    port = free_port()
    serve("luigid", "--address", "127.0.0.1", "--port", port, "--state-path", project.root / "state")
    wait_until(lambda: is_listening(port))
    (project.root / "luigi.cfg").write_text(
        f"[core]\nlocal_scheduler = false\nscheduler_url = http://127.0.0.1:{port}/"
    )
    luigi("Evaluate", cwd=project.root, **project.flags)
    with urlopen(f"http://127.0.0.1:{port}/api/task_list") as reply:
        statuses = {task["name"]: task["status"] for task in json.load(reply)["response"].values()}
    assert statuses == dict.fromkeys(["Scan", "Extract", "Codebook", "Quantise", "Fit", "Evaluate"], "DONE")
    assert_same_results(project.results, evaluated.results)
