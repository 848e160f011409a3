import os
import shutil
import subprocess
import sys
from itertools import chain, combinations

import numpy as np
import pytest

from pipeline import VideoClassifier
from pipeline.storage.text import unescape
from pipeline.workflows import demo
from pipeline.workflows.features import features
from pipeline.workflows.predict import predict
from pipeline.workflows.train import train
from tests.support import luigi, read_counts, read_rows, run_here, watching
from tests.videos import encode, scene, tune

BLACK = [np.zeros((120, 160, 3), np.uint8)] * 24
SILENCE = np.zeros(22_050, np.float32)


def test_the_model_file_alone_reproduces_the_evaluation(evaluated, tmp_path):
    shutil.copy(evaluated.model, tmp_path)
    (tmp_path / "other.toml").write_text("[sift]\nshort_side = 64\nwords = 3")
    flags = {"model": "model.h5", "workdir": "work", "output_dir": "out", "config": "other.toml"}
    luigi("Predict", cwd=tmp_path, collection=evaluated.collection / "test", **flags)
    expected = [
        row | {"path": row["path"].removeprefix("test/"), "time": ""}
        for row in read_rows(evaluated.results / "predictions.csv")
    ]
    assert read_rows(tmp_path / "out/predictions.csv") == expected


def test_train_uses_every_video_and_a_plain_script_can_use_its_model(project):
    (project.collection / "train/pulsing/0.mp4").rename(project.collection / "unlabelled.mp4")
    assert "17 labelled videos of 3 classes, and 1 unlabelled" in run_here(train, **project.flags).lines[0]
    (project.root / "script.py").write_text(
        "import sys\nfrom pipeline import VideoClassifier\n"
        "classifier = VideoClassifier.load('results/model.h5', workdir='work', jobs=1)\n"
        "print(classifier.predict(['new.mp4', 'videos/unlabelled.mp4']), 'luigi' in sys.modules)"
    )
    encode(project.root / "new.mp4", scene(), tune())
    done = subprocess.run([sys.executable, "script.py"], cwd=project.root, capture_output=True, text=True)
    assert done.stdout == "['orbiting', 'pulsing'] False\n", done.stderr


def test_windows_find_each_part_of_a_joined_video(project):
    frames = chain(
        *(scene(kind, seconds=2) for kind in (2, 0)), [np.zeros((240, 320, 3), np.uint8)] * 96, scene(1, seconds=2.5)
    )
    sound = np.r_[tune(2, seconds=2), tune(0, seconds=2), np.tile(SILENCE, 4), tune(1, seconds=2.5)]
    flags = project.flags | {"collection": encode(project.root / "long.mp4", frames, sound), "model": project.model}
    run_here(predict, **flags)
    with watching(project.flags["workdir"]) as written:
        run_here(predict, window=2, **flags)
    rows = read_rows(project.results / "predictions.csv")
    assert [rows[index]["predicted"] for index in (0, 1, 4)] == ["pulsing", "bouncing", "orbiting"]
    assert [float(row["start"]) for row in rows] == [0, 2, 4, 6, 8]
    assert float(rows[-1]["end"]) == pytest.approx(10.5, abs=0.1)
    assert written.keys() == {"counts"}


def test_copies_of_a_clip_are_closer_than_any_two_clips_and_get_its_class(project):
    folder = project.root / "copies"
    encode(folder / "original.mp4", scene(), tune())
    turned = (np.rot90(frame, -1) for frame in scene())
    encode(folder / "rotated.mp4", turned, tune(), prepare=lambda _, picture: picture.set_display_rotation(90))
    encode(folder / "10-bit.mp4", scene(), tune(), pixel_format="yuv420p10le")
    encode(folder / "60fps.mp4", scene(rate=60), tune(), rate=60)
    encode(folder / "1080p.mp4", scene(size=(1440, 1080)), tune(sample_rate=48_000), sample_rate=48_000)
    flags = project.flags | {"collection": folder, "model": project.model, "output_dir": project.root / "out"}
    run_here(features, **flags)
    run_here(predict, **flags)

    def distances(bow):
        shares = [np.sqrt(np.concatenate([c / c.sum() for c in row.values()])) for row in read_counts(bow).values()]
        return [np.linalg.norm(one - other) for one, other in combinations(shares, 2)]

    assert max(distances(project.root / "out/bow.h5")) < min(distances(project.results / "bow.h5"))
    assert [row["predicted"] for row in read_rows(project.root / "out/predictions.csv")] == ["orbiting"] * 5


def test_a_video_has_counts_only_for_the_evidence_that_it_holds(project, kept_workers):
    folder = project.root / "odd"
    cases = {
        "mute.mp4": (scene(), None, {"sift", "stip"}),
        "silent.mp4": (scene(), SILENCE, {"sift", "stip"}),
        "sound only.mp4": (None, tune(), {"mfcc"}),
        "one frame.mp4": (list(scene())[:1], tune()[:1000], {"sift"}),
        "black.mp4": (BLACK, SILENCE, set()),
    }
    paths = [encode(folder / name, frames, sound) for name, (frames, sound, _) in cases.items()]
    flags = project.flags | {"collection": folder, "model": project.model}
    run_here(features, **flags)
    found = {name: {m for m in row if row[m].any()} for name, row in read_counts(project.results / "bow.h5").items()}
    assert found == {name: modalities for name, (*_, modalities) in cases.items()}
    run_here(predict, **flags)
    black = read_rows(project.results / "predictions.csv")[0]
    assert (black["predicted"], black["confidence"], black["note"]) == ("", "", "no usable evidence")
    classifier = VideoClassifier.load(project.model, workdir=project.flags["workdir"])
    assert classifier.predict([paths[2], paths[4], paths[0]]) == ["orbiting", None, "orbiting"]


def test_any_name_is_decoded_and_comes_back_as_text(project):
    folder = project.root / "names"
    names = [
        "a b.MP4",
        "cam1:2.mp4",
        "100%d.mp4",
        "été 日本.mp4",
        os.fsdecode(b"caf\xe9.mp4"),
        "=1+1.mp4",
        "@x/a b.MP4",
    ]
    for seed, name in enumerate(names):
        encode(folder / name, sound=tune(seed % 3, seed))
    flags = project.flags | {"collection": folder, "model": project.model}
    luigi("Predict", **flags)
    run_here(features, **flags)
    rows = read_rows(project.results / "predictions.csv")
    assert {unescape(row["path"]): row["predicted"] for row in rows} == {
        n: demo.CLASSES[i % 3] for i, n in enumerate(names)
    }
    assert not any(cell.startswith(("=", "@")) for row in rows for cell in row.values())
    assert sorted(map(unescape, read_counts(project.results / "bow.h5"))) == sorted(names)
