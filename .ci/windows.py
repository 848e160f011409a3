"""What a user of Windows would do, with the installed commands. Usage: python windows.py FOLDER [STEP...]"""

import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import psutil

from pipeline.workflows import demo

VIDEO_RTM = [shutil.which("video-rtm", path=Path(sys.executable).parent)]
LUIGI = [sys.executable, "-m", "luigi", "--module", "tasks"]
EXPORTS = "folders,copies,clips,subtitles,timeline,xmp"
WORK = "--workdir", "work"
DEMO, PILE, MODEL = Path("work/rtm-cache/demo"), Path("vidéos 动物"), "evaluated/model.h5"


def run(*words: object, program: list = VIDEO_RTM, status: int = 0) -> str:
    began = time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as log:  # Wine's desktop would inherit a pipe, and keep it open
        done = subprocess.run([*program, *map(str, words), *WORK], stdout=log, stderr=log, timeout=900)
        log.seek(0)
        said = log.read()
    print(f"{words[0]}: status {done.returncode} after {time.monotonic() - began:.0f} s", flush=True)
    assert done.returncode == status and "Traceback" not in said and "Warning:" not in said, ascii(said)
    return said


def rows_of(path: str) -> list[dict[str, str]]:
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def wait_until(condition, seconds: float = 600) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)


@contextmanager
def started(*words: object):
    with subprocess.Popen([*VIDEO_RTM, *map(str, words), *WORK], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            for child in psutil.Process(process.pid).children(recursive=True) if process.poll() is None else ():
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            process.kill()


def evaluate() -> None:
    run("Evaluate", "--output-dir", "evaluated", program=LUIGI)
    assert json.loads(Path("evaluated/metrics.json").read_bytes())["accuracy"] > 0.9


def predict() -> None:
    PILE.mkdir()
    for name in demo.CLASSES:
        shutil.copyfile(DEMO / name / f"{name}-00.mp4", PILE / f"{name} é.mp4")
    flags = PILE, "--model", MODEL, "--output-dir", "predicted"
    for _ in range(2):  # the second replaces the first's files
        run("predict", *flags, "--export", EXPORTS)
    found = {row["path"]: row["predicted"] for row in rows_of("predicted/predictions.csv")}
    assert found == {f"{name} é.mp4": name for name in demo.CLASSES}, found
    for folder in "by-class", "copies", "clips", "subtitles", "timeline", "xmp":
        assert len([file for file in Path("predicted", folder).rglob("*") if file.is_file()]) == len(found), folder
    assert len(list(PILE.glob("*.mp4.xmp"))) == len(found)
    with Path("predicted/predictions.csv").open() as in_a_spreadsheet:
        assert "open in another program" in run("predict", *flags, "--window", 1, status=1)

        def close_while_it_waits() -> None:
            wait_until(Path("predicted/.rtm-staging/report.html").exists)
            time.sleep(2)
            in_a_spreadsheet.close()

        threading.Thread(target=close_while_it_waits, daemon=True).start()
        run("predict", *flags, "--window", 1)
    assert len(rows_of("predicted/predictions.csv")) == 3 * len(found)


def events() -> None:
    scene = next(demo.draw_frames(look=0, motion=0, seed=0))
    frames = np.repeat(scene[None], 20 * demo.FRAME_RATE, axis=0)
    for step, frame in enumerate(frames[8 * demo.FRAME_RATE : 11 * demo.FRAME_RATE]):
        frame[150:180, 3 * step : 3 * step + 30] = 255
    demo.write_video(Path("camera/cam_20260501_080000.mp4"), frames, demo.play_sound(0, seed=0, seconds=20))
    run("events", "camera", "--output-dir", "events", "--export", EXPORTS)
    (event,) = rows_of("events/spans.csv")
    assert abs(float(event["start"]) - 8) < 1 and event["time"].startswith("2026-05-01T08:00"), event


def retrain() -> None:
    for _ in range(2):
        run("retrain", DEMO, "--registry", "registry")
    history = Path("registry/history.jsonl").read_text(encoding="ascii").splitlines()
    assert [json.loads(line)["outcome"] for line in history] == ["promoted", "unchanged"], history
    run("Rollback", "--registry", "registry", "--version", 1, program=LUIGI)


def label() -> None:
    def ask(path: str, body: object = None):
        data = body and json.dumps(body).encode()
        with build_opener(ProxyHandler({})).open(
            Request(address + path, data, {"Content-Type": "application/json"})
        ) as reply:
            return json.load(reply)

    with started("label", PILE, "--output-dir", "labelled") as process:
        address = process.stdout.readline().strip()
        wait_until(lambda: ask("state")["ready"])
        ask("classes", {"new": "füchse"})
        page = ask("cards?view=suggested")
        card = page["cards"][0]
        answer = {"id": card["id"], "seen": card["label"], "names": ["füchse"], "range": None}
        ask("labels", {"labels": [answer], "list": page["list"]})
        assert "is at work" in run("clean", status=6)
    saved = [(row["path"], row["label"]) for row in rows_of("labelled/labels.csv") if row["label"]]
    assert saved == [(f"../{PILE}/{card['name']}", "füchse")], saved


def the_rest() -> None:
    Path("pulsing é.txt").write_text("0.5\t2.5\tfox\n", encoding="utf-8")
    run("import", PILE, "--labels", "pulsing é.txt", "--output-dir", "imported")
    assert Path("imported", rows_of("imported/labels.csv")[0]["path"]).samefile(PILE / "pulsing é.mp4")
    run("search", DEMO, "--like", PILE / "pulsing é.mp4", "--top", 2, "--export", "copies", "--output-dir", "found")
    assert [file.name[:7] for file in Path("found/copies").glob("*/*")] == ["pulsing"] * 2
    run("train", DEMO, "--output-dir", "trained")
    run("features", PILE, "--model", MODEL, "--output-dir", "features")
    Path("compare.toml").write_text(
        '[comparison]\ntable1_topics = [20]\ntable1_methods = ["RTM"]\ntable2_methods = []', encoding="utf-8"
    )
    run("compare", DEMO, "--config", "compare.toml", "--output-dir", "compared")
    run("clean")


def workers_end_with_their_run() -> None:
    described = set(Path("work/rtm-cache/descriptors").rglob("*.npz"))
    with started("extract", DEMO, "--config", "fast") as process:
        wait_until(lambda: set(Path("work/rtm-cache/descriptors").rglob("*.npz")) - described)
        # The command is a launcher, which starts another.
        main = max(psutil.Process(process.pid).children(recursive=True), key=lambda each: len(each.children()))
        workers = main.children()
        assert workers
        main.kill()
        wait_until(lambda: not any(worker.is_running() for worker in workers), 120)
    print("Its workers ended with it", flush=True)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(exist_ok=True)
    os.chdir(sys.argv[1])
    steps = evaluate, predict, events, retrain, label, the_rest, workers_end_with_their_run
    for step in steps:
        if step.__name__ in sys.argv[2:] or not sys.argv[2:]:
            step()
