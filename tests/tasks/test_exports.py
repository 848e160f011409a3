"""Copies, timelines and sidecars. The tests of programs that read them are skipped without those programs."""

import json
import shutil
import subprocess
from fractions import Fraction
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from pipeline.collection.clips import Clip, Video
from pipeline.collection.entries import Span
from pipeline.formats.predictions import Judged, Prediction
from pipeline.stages.export import export
from pipeline.storage.files import digest_of
from pipeline.storage.outputs import Outcome, OutputFolder
from pipeline.workflows.predict import predict
from pipeline.workflows.running import Options
from pipeline.workflows.search import search
from tests.support import read_rows, run_here, workspace_here
from tests.videos import encode, tune


def publish(root, kind, spans, task="Predict", only=None):
    """`spans` gives each video's, as (class, start, end)."""
    judged = []
    for path, found in spans.items():
        clip = Clip(path.name, path, video=Video(digest_of(path), path))
        parts = [Prediction(Clip("", path, video=clip.video, span=Span(*times)), name, 1) for name, *times in found]
        judged.append(Judged(clip, 4, parts))
    workspace = workspace_here(Options(task, workdir=root / "work"))
    limits = only and {kind: {item.clip.video: only for item in judged}}

    def write(folder):
        exports, warnings = export(workspace, {kind: judged}, folder, limits)
        return Outcome([], warnings, exports=exports)

    return OutputFolder(root / task, task).publish("", write).warnings


def file_at(path, content=b"video"):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    return path


def keywords_in(path):
    return [item.text for item in ElementTree.parse(path).findall(".//{*}subject//{*}li")]


def needed(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


@pytest.mark.parametrize("reader", [None, "otiocat"])
def test_a_timeline_has_each_span_on_its_frames(tmp_path, reader):
    def stamp(container, _):
        container.metadata["timecode"] = "01:00:00;00"

    reader, frames = reader and needed(reader), np.zeros((100, 32, 32, 3), np.uint8)
    pal = encode(tmp_path / "pal é.mp4", frames, tune(seconds=4), rate=25)
    ntsc = encode(tmp_path / "ntsc.mov", frames, rate=Fraction(30_000, 1001), prepare=stamp)
    sound = encode(tmp_path / "sound.m4a", sound=tune(seconds=4))
    spans = {pal: [("fox", 1, 2.4), ("fox", 3, 4.1)], ntsc: [("fox", 1.001, 3.003)], sound: [("fox", 0, 2)]}
    publish(tmp_path, "timeline", spans)
    file = tmp_path / "Predict/timeline/fox.otio"
    text = subprocess.run([reader, file], capture_output=True, check=True).stdout if reader else file.read_bytes()
    pictures, sounds = (track["children"] for track in json.loads(text)["tracks"]["children"])
    ranges = [item["source_range"] for item in pictures]
    assert [(r["start_time"]["value"], r["duration"]["value"], round(r["duration"]["rate"], 2)) for r in ranges] == [
        (25, 35, 25),
        (75, 25, 25),
        (107_892 + 30, 60, 29.97),
        (0, 50, 25),
    ]
    assert [item["name"] for item in sounds] == [pal.name, pal.name, "", sound.name]
    assert f'"target_url": "{pal}"' in text.decode()


def test_exiftool_reads_the_keywords(tmp_path):
    names = ["<fox> & co", "Füchsin 狐"]
    publish(tmp_path, "xmp", {file_at(tmp_path / "a.mp4"): [(name, 0, 1) for name in names]})
    files = [tmp_path / name for name in ("a.mp4.xmp", "a.xmp", "Predict/xmp/a.mp4.xmp")]
    read = json.loads(subprocess.run([needed("exiftool"), "-json", *files], capture_output=True, check=True).stdout)
    assert [tags[key] for tags in read for key in ("Subject", "TagsList", "HierarchicalSubject")] == [names] * 9


@pytest.mark.parametrize("name", ["a.mp4.xmp", "a.xmp", "A.XMP"])
def test_a_users_sidecar_is_neither_replaced_nor_hidden(tmp_path, name):
    video, theirs = file_at(tmp_path / "pile/a.mp4"), file_at(tmp_path / "pile" / name, b"mine")
    (warning,) = publish(tmp_path, "xmp", {video: [("fox", 0, 1)]})
    assert "a.mp4" in warning and keywords_in(tmp_path / "Predict/xmp/a.mp4.xmp") == ["fox"]
    assert set(video.parent.iterdir()) == {video, theirs} and theirs.read_bytes() == b"mine"


def test_a_sidecar_follows_newer_answers_until_it_is_edited(tmp_path):
    video, photo = file_at(tmp_path / "pile/a.mov"), file_at(tmp_path / "pile/a.heic")
    sidecar = video.with_name("a.mov.xmp")
    publish(tmp_path, "xmp", {video: [("cat", 0, 1)]})
    publish(tmp_path, "xmp", {video: []})
    assert set(video.parent.iterdir()) == {video, photo}
    publish(tmp_path, "xmp", {video: [("cat", 0, 1)]})
    publish(tmp_path, "xmp", {video: [("activity", 0, 1)]}, task="Events")
    publish(tmp_path, "xmp", {video: [("fox", 0, 1)]})
    publish(tmp_path, "xmp", {video: [("owl", 0, 1)]}, only=["owl"])
    assert keywords_in(sidecar) == ["activity", "fox", "owl"]
    assert set(video.parent.iterdir()) == {video, photo, sidecar}  # a.xmp would be the photo's too
    sidecar.write_bytes(edited := sidecar.read_bytes().replace(b">fox<", b">dog<"))
    assert publish(tmp_path, "xmp", {video: [("cat", 0, 1)]}) and sidecar.read_bytes() == edited


def test_a_later_video_of_the_same_stem_has_its_own_keywords(tmp_path):
    first = file_at(tmp_path / "pile/a.mp4")
    publish(tmp_path, "xmp", {first: [("activity", 0, 1)]}, task="Events")
    second = file_at(tmp_path / "pile/a.mov", b"another")
    assert not publish(tmp_path, "xmp", {second: [("owl", 0, 1)], first: [("fox", 0, 1)]})
    found = {file.name: keywords_in(file) for file in tmp_path.glob("pile/*.xmp")}
    assert found == {"a.mov.xmp": ["owl"], "a.mp4.xmp": ["activity", "fox"]}


@pytest.mark.parametrize("refused", [["symlink_to"], ["symlink_to", "hardlink_to"]])
def test_folders_work_without_links_and_outlive_their_originals(tmp_path, monkeypatch, refused):
    def refuse(*_):
        raise PermissionError

    for method in refused:
        monkeypatch.setattr(Path, method, refuse)
    video, folder = file_at(tmp_path / "a.mp4", b"first"), tmp_path / "Predict/by-class"
    publish(tmp_path, "folders", {video: [("cat", 0, 1)]})
    publish(tmp_path, "folders", {video: [("fox", 0, 1)]})
    assert [file.samefile(video) for file in folder.glob("*/*")] == [len(refused) == 1]
    video.unlink()
    publish(tmp_path, "folders", {file_at(video, b"second"): [("fox", 0, 1)]})
    assert sorted(file.read_bytes() for file in folder.glob("fox/*")) == [b"first", b"second"]


def test_nightly_runs_keep_copies_and_extend_the_timeline(sounds):
    flags = {"workdir": sounds.root / "work", "output_dir": (out := sounds.root / "out"), "model": sounds.model(1)}
    nights = sorted(sounds.collection.iterdir())[0], sounds.root / "later"
    (videos := sorted(nights[0].iterdir()))[0].rename(file_at(nights[1] / "late.wav"))
    for night in (*nights, nights[1]):
        run_here(predict, collection=night, export="copies,timeline,xmp", append=True, **flags)
    rows = [row for row in read_rows(out / "predictions.csv") if row["predicted"]]
    tracks = [json.loads(file.read_text())["tracks"]["children"][1] for file in out.glob("timeline/*")]
    assert sorted(clip["name"] for track in tracks for clip in track["children"]) == sorted(r["path"] for r in rows)
    assert len(rows) > len(videos) / 2
    for row in rows:
        copy, original = out / "copies" / row["predicted"] / row["path"], nights["late" in row["path"]] / row["path"]
        assert not copy.samefile(original) and copy.read_bytes() == original.read_bytes()
        assert keywords_in(original.with_suffix(".xmp")) == [row["predicted"]]


def test_search_exports_its_best_and_leaves_other_queries(sounds):
    first, *_, last = sorted(sounds.collection.glob("*/*"))
    flags = sounds.flags | {"output_dir": (out := sounds.root / "out"), "export": "copies,timeline", "registry": None}
    for example, top in (first, 2), (last, 5), (last, 3):
        run_here(search, like=example, top=top, **flags)
    best = [Path(row["path"]).name for row in read_rows(out / "matches.csv")]
    assert {file.name for file in (out / f"copies/like {last.stem}").iterdir()} == set(best[:3])
    assert len(list(out.glob("copies/*/*"))) == 5 < len(best)
    timeline = json.loads((out / f"timeline/like {last.stem}.otio").read_text())
    assert [clip["name"] for clip in timeline["tracks"]["children"][1]["children"]] == best[:3]
