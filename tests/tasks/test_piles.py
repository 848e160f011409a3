"""Collections as people have them: with copies that nobody has noted, and with things of no class."""

import shutil
from collections import defaultdict
from urllib.parse import quote

import cv2
import numpy as np
import pytest
from scipy import signal

from pipeline import VideoClassifier
from pipeline.formats.bow import read_bow
from pipeline.workflows import demo
from pipeline.workflows.features import features
from pipeline.workflows.predict import predict
from pipeline.workflows.train import train
from tests.support import SMALL_SETTINGS, luigi, read_json, read_rows, run_here
from tests.videos import encode


def take(seed, *, frames=36):
    """A slow pan over coloured tiles."""
    rng = np.random.default_rng(seed)
    tiles = cv2.resize(rng.integers(256, size=(15, 30, 3), dtype=np.uint8), (300, 150), interpolation=cv2.INTER_NEAREST)
    ground = (tiles * rng.uniform(0.3, 1, 3)).astype(np.uint8)
    return [ground[:120, step // 2 : step // 2 + 160] for step in range(frames)]


def room(seed, *, cut=0):
    """Noise with the echoes of one place."""
    echoes = np.random.default_rng(seed).normal(size=200)
    return (0.005 * signal.fftconvolve(np.random.default_rng(cut).normal(size=66_000), echoes)).astype(np.float32)


@pytest.mark.slow
def test_copies_and_other_cuts_are_found_named_and_kept_on_one_side(tmp_path):
    videos = tmp_path / "videos"
    for seed in range(8):
        encode(videos / "ab"[seed % 2] / f"{seed}.mp4", take(seed), room(seed))
    shutil.copy(videos / "a/0.mp4", videos / "a/again #1.mp4")
    encode(videos / "b/small.mp4", [cv2.resize(frame, (120, 90)) for frame in take(1)])
    encode(videos / "a/bars.mp4", np.pad(take(2), ((0, 0), (30, 30), (60, 60), (0, 0))))
    encode(videos / "b/later.mp4", take(3, frames=72)[36:])
    encode(videos / "a/sound.mp4", sound=room(4, cut=1))
    for name, frames in {"1.mp4": take(9), "2.mp4": take(9)[12:]}.items():
        encode(videos / "lone" / name, frames)
    (tmp_path / "settings.toml").write_text(SMALL_SETTINGS)

    done = luigi("Evaluate", cwd=tmp_path, collection="videos", workdir=".", output_dir="out", config="settings.toml")

    metrics, copies = read_json(tmp_path / "out/metrics.json"), read_rows(tmp_path / "out/copies.csv")
    assert {(*sorted((row["path"], row["copy_of"])), row["found_by"]) for row in copies} == {
        ("a/0.mp4", "a/again #1.mp4", "bytes"),
        ("b/1.mp4", "b/small.mp4", "picture"),
        ("a/2.mp4", "a/bars.mp4", "picture"),
        ("b/3.mp4", "b/later.mp4", "picture"),
        ("a/4.mp4", "a/sound.mp4", "sound"),
        ("lone/1.mp4", "lone/2.mp4", "picture"),
    }
    assert {name: row["n_recordings"] for name, row in metrics["per_class"].items()} == {"a": 4, "b": 4, "lone": 1}
    assert (metrics["folds"], metrics["n_test"], len(read_rows(tmp_path / "out/doubts.csv"))) == (5, 12, 14)
    assert "Not tested, as all their videos come from one recording: lone." in done.stdout
    assert f'href="./../videos/{quote("a/again #1.mp4")}"' in (tmp_path / "out/report.html").read_text()

    luigi("Evaluate", cwd=tmp_path, collection="out/bow.h5", workdir=".", output_dir="again", config="settings.toml")
    assert read_json(tmp_path / "again/metrics.json")["per_class"]["lone"]["n_recordings"] == 1


def test_a_song_or_an_intro_joins_only_videos_whose_pictures_agree(tmp_path):
    def film(name, frames, sound=None):
        encode(tmp_path / f"videos/{name}.mp4", frames, sound, rate=4)

    def shots(seeds):
        return [frame for seed in seeds for frame in take(seed, frames=12)]

    for seed in range(3):
        film(f"song {seed}", take(seed, frames=12), room(0))
        film(f"intro {seed}", [*take(10, frames=8), *take(11 + seed, frames=12)], room(1))
        film(f"other {seed}", take(20 + seed, frames=12))
    film("mostly intro", [*take(10, frames=8), *take(10, frames=8)[::-1][:6], *take(15, frames=6)])
    film("song", None, room(0))
    film("intro", take(10, frames=8))
    film("mirrored", [frame[:, ::-1] for frame in take(20, frames=12)[3:]])
    film("cropped", [frame[8:-8, 10:-10] for frame in take(0, frames=12)], room(0))
    film("edit", shots(range(30, 42)), room(2))
    film("trimmed", shots(range(30, 42))[13:], room(2))
    (config := tmp_path / "settings.toml").write_text('modalities = ["mfcc"]\nmfcc.words = 20')

    run_here(
        features, collection=tmp_path / "videos", workdir=tmp_path, output_dir=tmp_path / "out", config=config, jobs=1
    )

    takes = defaultdict(set)
    for entry in read_bow(tmp_path / "out/bow.h5")[0].entries:
        takes[entry.take or entry.name].add(entry.name.removesuffix(".mp4"))
    joined = sorted(sorted(names - {"song", "intro"}) for names in takes.values() if len(names - {"song", "intro"}) > 1)
    assert joined == [["cropped", "song 0"], ["edit", "trimmed"], ["mirrored", "other 0"]]
    assert not any(names in ({"song"}, {"intro"}) for names in takes.values())


def test_a_sound_of_no_class_is_declined_or_taken_for_other(sounds, kept_workers):
    def answers(**flags):
        run_here(
            predict, **options | {"collection": new, "model": model, "output_dir": sounds.root / "new out"} | flags
        )
        return {row["path"]: row for row in read_rows(sounds.root / "new out/predictions.csv")}

    options, model, new = (
        sounds.flags | {"output_dir": sounds.root / "out"},
        sounds.root / "out/model.h5",
        sounds.root / "new",
    )
    sounds.add(3, range(40, 53))
    sounds.add(0, [60])
    new.mkdir()
    foreign = (sounds.collection / demo.CLASSES[3]).rename(sounds.collection / "unlabelled")
    paths = [
        (foreign / "52.wav").rename(new / "foreign.wav"),
        (sounds.collection / "bouncing/60.wav").rename(new / "known.wav"),
    ]
    run_here(train, **options)

    rows = answers()
    assert (rows["foreign.wav"]["predicted"], rows["foreign.wav"]["note"]) == ("", "none of the classes")
    assert float(rows["foreign.wav"]["familiarity"]) < 0.05 < float(rows["known.wav"]["familiarity"])
    assert float(rows["foreign.wav"]["p_bouncing"]) > 0
    assert "None of the classes" in (sounds.root / "new out/report.html").read_text()
    assert VideoClassifier.load(model, workdir=options["workdir"]).predict(paths) == [None, "bouncing"]
    (never := sounds.root / "never.toml").write_text("prediction.min_familiarity = 0")
    assert answers(config=never)["foreign.wav"]["predicted"]

    (sounds.collection / demo.CLASSES[2]).rename(sounds.collection / "Other")
    run_here(train, **options)
    assert [row["predicted"] for row in answers().values()] == ["Other", "bouncing"]
