import json
import os
import signal
from urllib.request import urlopen

import pytest
from distributed import Client

from pipeline.errors import PipelineError
from pipeline.execution.sandbox import Call
from pipeline.execution.workers import Workers
from tests.support import assert_same_results, free_port, is_listening, luigi, start, wait_until


def test_a_cluster_that_loses_a_worker_gives_the_results_of_a_local_run(evaluated, tmp_path, serve):
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    serve("dask", "scheduler", "--port", port, *local)
    doomed, _ = (serve("dask", "worker", address, "--nthreads", 1, *local) for _ in range(2))
    flags = evaluated.flags | {"workdir": tmp_path / "work", "output_dir": tmp_path / "out", "cluster": address}
    with Client(address, timeout=60) as client:
        client.wait_for_workers(2, timeout=60)
        with start("Evaluate", **flags) as run:
            wait_until(lambda: len(list(tmp_path.glob("work/rtm-cache/summaries/*/*.npz"))) >= 3)
            os.killpg(doomed.pid, signal.SIGKILL)
            assert run.wait(timeout=120) == 0, run.stderr.read()
        assert len(client.nthreads()) == 1
    assert_same_results(flags["output_dir"], evaluated.results)

    workers = Workers(tmp_path, cluster=address)
    with pytest.raises(PipelineError, match=r"the Dask worker on .* cannot see .*unmounted"):
        for _, future in workers.map("Test", abs, {0: Call((1,), reads=(tmp_path / "unmounted",))}):
            future.result()
    workers.close()


def test_an_address_without_a_scheduler_is_an_error(evaluated, tmp_path):
    flags = evaluated.flags | {"workdir": tmp_path, "output_dir": tmp_path, "cluster": f"127.0.0.1:{free_port()}"}
    assert "error: no Dask scheduler answers at 127.0.0.1" in luigi("Evaluate", status=1, **flags).stderr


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
