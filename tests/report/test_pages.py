"""The pages as Chromium shows them."""

import os
import pickle
import re
import shutil
from dataclasses import replace
from itertools import count

import av
import numpy as np
import pytest

from benchmarks import report_size
from pipeline.collection.clips import Clip, Video
from pipeline.collection.entries import Entry, Span
from pipeline.encoders.blocks import Blocks
from pipeline.formats.bow import write_bow
from pipeline.pages.page import Pictures
from pipeline.pages.prediction import write_prediction_page
from pipeline.pages.previews import Previews
from pipeline.storage.files import digest_of
from pipeline.storage.text import unescape
from pipeline.workflows import demo
from pipeline.workflows.evaluate import evaluate
from pipeline.workflows.predict import predict
from tests.browser import visit
from tests.support import make_clip, predictions_of, read_json, read_rows, run_here, workers_here
from tests.videos import encode

MARKUP = "<b>x</b>"
HOSTILE_NAME = '"><img src=x onerror=alert(1)>{{ 7 * 7 }}.mp4'


def write_manifest(project, rows):
    manifest = project.collection / "list.csv"
    quoted = (",".join('"' + cell.replace('"', '""') + '"' for cell in row) for row in rows)
    manifest.write_text("\n".join(["path,label,split", *quoted]))
    return manifest


def copy_sound(source, target):
    with av.open(source) as video, av.open(target, "w", format="mp4") as sound:
        stream = sound.add_stream_from_template(video.streams.audio[0])
        for packet in video.demux(audio=0):
            if packet.dts is not None:
                packet.stream = stream
                sound.mux(packet)


def run_predict(project, folder, **options):
    results = project.root / "predicted"
    options = project.flags | {"collection": folder, "output_dir": results, "model": project.model} | options
    run_here(predict, jobs=1, **options)
    return results


def page_of(folder, predictions, spans):
    pictures = Pictures(lambda _: b"", folder, workers_here())
    write_prediction_page(page := folder / "report.html", "", [predictions], spans, [], pictures)
    return page


def test_the_browser_check_notices_each_kind_of_fault(tmp_path, browser):
    page = tmp_path / "faulty.html"
    page.write_text('<img src="missing.png"><script>console.error("oops")</script><p style="width:900px">wide')
    seen = visit(page, browser)
    assert "oops" in seen.errors
    assert seen.requests == [(tmp_path / "missing.png").as_uri()]
    assert seen.broken_images == ['<img src="missing.png">']
    assert seen.overflows


def test_the_evaluation_page_tells_what_the_metrics_do(evaluated, browser):
    seen, metrics = visit(evaluated.results / "report.html", browser), read_json(evaluated.results / "metrics.json")
    assert seen.faults == []
    assert seen.images >= 3 * len(metrics["classes"])
    low, high = metrics["accuracy_interval"]
    assert f"{metrics['accuracy']:.1%} accuracy" in seen.text
    assert f"{low:.1%} to {high:.1%}" in seen.text
    for name, figures in metrics["modalities"].items():
        assert f"({name})\t6\t{figures['rtm_accuracy']:.1%}\t{figures['accuracy']:.1%}" in seen.text
    assert "words = 60" in seen.text
    assert str(evaluated.root) not in (evaluated.results / "report.html").read_text()


def test_names_stay_text_and_troubled_videos_are_named(project, browser):
    first, second, _ = demo.CLASSES[:3]
    videos = project.collection
    (videos / "test" / second / "4.mp4").rename(videos / "test" / second / HOSTILE_NAME)
    rows = [
        [str(file.relative_to(videos)), file.parent.name.replace(first, MARKUP), file.parts[-3]]
        for file in sorted(videos.rglob("*.mp4"))
    ]
    next(row for row in rows if row[0].endswith(HOSTILE_NAME))[1] = MARKUP  # a wrong label makes a confident mistake
    copy_sound(videos / "train" / second / "0.mp4", videos / "radio.mp4")
    manifest = write_manifest(project, [*rows, ["radio.mp4", "", ""], ["<i>gone</i>.mp4", "", ""]])

    run_here(evaluate, jobs=1, **project.flags | {"collection": manifest})
    evaluation = visit(project.results / "report.html", browser)
    (whole,) = read_rows(run_predict(project, manifest) / "to_label.csv")
    results = run_predict(project, manifest, window=5)
    prediction, (windowed,) = visit(results / "report.html", browser), read_rows(results / "to_label.csv")

    assert evaluation.faults == prediction.faults == []
    assert f"{MARKUP}\n→ {second}\ntest/{second}/{HOSTILE_NAME}" in evaluation.text
    assert "1 video without look (sift): unlabelled 1\nradio.mp4" in evaluation.text
    assert f"labelled {MARKUP}\n0:00 to 0:01.5\ntest/{second}/{HOSTILE_NAME}" in prediction.text
    for seen in (evaluation, prediction):
        assert "<i>gone</i>.mp4: the file is missing" in seen.text
    assert float(windowed["confidence"]) == pytest.approx(float(whole["confidence"]), abs=1e-3)


def test_predict_shows_every_video_and_suggests_each_unlabelled_one_once(project, browser):
    folder = project.root / "new"
    (folder / "known").mkdir(parents=True)
    clips = sorted((project.collection / "test").rglob("*.mp4"))
    names = [b"=one.mp4", b"caf\xe9.mp4", b"three.mp4", b"known/four.mp4"]
    for clip, name in [*zip(clips, names, strict=False), (clips[2], b"three again.mp4"), (clips[3], b"four again.mp4")]:
        shutil.copy(clip, folder / os.fsdecode(name))

    results = run_predict(project, folder)
    seen, suggested = visit(results / "report.html", browser), read_rows(results / "to_label.csv")

    assert seen.faults == []
    assert seen.images == 6 + 3
    assert r"caf\xe9.mp4" in seen.text
    assert "Timelines" not in seen.text
    assert sorted(row["path"].replace(" again", "") for row in suggested) == [
        f"{folder}/{name}" for name in ("=one.mp4", r"caf\xe9.mp4", "three.mp4")
    ]
    predicted = {folder / unescape(row["path"]): row["predicted"] for row in read_rows(results / "predictions.csv")}
    assert all(row["runner_up"] != row["predicted"] == predicted[folder / unescape(row["path"])] for row in suggested)


@pytest.mark.slow
def test_a_click_plays_a_clip_from_its_moment_also_in_a_format_that_browsers_lack(tmp_path, browser, monkeypatch):
    monkeypatch.setattr("pipeline.pages.previews._SECONDS_OF_WORK", 600)  # for a busy machine
    clips = []
    for name, codec in (("a.mp4", "libx264"), ("b.avi", "mpeg4"), ("c.mts", "libx264"), ("gone.avi", "")):
        frames = np.broadcast_to(np.arange(72, dtype=np.uint8)[:, None, None, None] // 12 * 40, (72, 48, 64, 3))
        path = encode(tmp_path / name, frames, rate=12, codec=codec) if codec else tmp_path / name
        clips.append(Clip(name, path, span=Span(4, 5), video=Video(digest_of(path) if codec else "", path)))
    answers = predictions_of(clips, "ab", np.eye(2)[[0, 0, 0, 0]])
    report = page_of(tmp_path, answers, [[answer] for answer in answers])
    with browser.new_page() as page:
        page.goto(report.as_uri())
        for clip in clips:
            page.click(f".card[title='{clip.name}'] a")
            if clip.path.exists():
                page.wait_for_function("() => (v => v.played.length && v.paused)(document.querySelector('video'))")
                # A busy browser stops late, so the end is judged by what it was told.
                source, start, length = page.locator("video").evaluate("v => [v.src, v.played.start(0), v.duration]")
                if clip.name == "a.mp4":
                    assert re.search(r"#t=4[.0]*,5[.0]*$", source) and start > 3.5
                else:
                    assert length < 1.5
            assert page.inner_text("#player a") == f"0:04 to 0:05 · {clip.name}"
            if not clip.path.exists():
                page.wait_for_selector("#player .caution")
            page.keyboard.press("Escape")
    for preview in (previews := list(tmp_path.glob("gallery/*.mp4"))):
        with av.open(preview) as container:
            assert next(container.decode(video=0)).to_ndarray(format="rgb24").mean() == pytest.approx(160, abs=6)
    assert len(previews) == 2


def test_a_report_does_not_wait_for_all_its_previews_and_the_next_adds_more(tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.pages.previews.monotonic", count(step=7).__next__)
    monkeypatch.setattr("pipeline.pages.previews.cut_preview", pickle.dumps)
    clips = {f"{number}.mp4": make_clip(f"{number}.mts") for number in range(9)}
    for run in ("first", "second"):
        Previews(workers_here()).write(clips, tmp_path / run, tmp_path / "first")
    made = [pickle.loads(file.read_bytes()).name for file in sorted(tmp_path.glob("first/*"))]
    assert made == ["0.mts", "1.mts", "2.mts"]
    assert len(list(tmp_path.glob("second/*"))) == 6


def test_a_video_without_evidence_is_said_to_have_none(tmp_path, browser):
    blank = predictions_of([make_clip("blank.mp4")], "ab", np.full((1, 2), np.nan))
    seen = visit(page_of(tmp_path, blank, [list(blank)]), browser)
    assert seen.faults == []
    assert "No usable evidence\nblank.mp4" in seen.text


def test_a_long_video_is_shown_by_its_spans(tmp_path, browser):
    parts = [make_clip("film.mp4", span=Span(*span)) for span in [(0, 30), (30, 60), (60, 95.5)]]
    spans = predictions_of(parts, [MARKUP, "b"], np.array([[0.9, 0.1], [np.nan, np.nan], [0.2, 0.8]]))
    seen = visit(page_of(tmp_path, spans, [list(spans)]), browser)
    assert seen.faults == []
    assert f"90%\n{MARKUP}\n0:00 to 0:30\nfilm.mp4\n80%\nb\n1:00 to 1:35.5" in seen.text
    assert "Without an answer" not in seen.text


def test_the_gallery_reaches_every_video_by_its_links(tmp_path, browser):
    clips = [make_clip(f"{number}.mp4") for number in range(700)]
    classes = np.minimum(np.maximum(np.arange(700) - 500, 0), 59)  # one of three pages, and many too small to show
    answers = predictions_of(clips, [f"class {number}" for number in range(60)], np.eye(60)[classes])
    answers = replace(answers, familiarity=(np.arange(700) % 50).astype(float), min_familiarity=0.5)
    waiting, visited, shown = [page_of(tmp_path, answers, [[answer] for answer in answers])], set(), set()
    while waiting:
        visited.add(page := waiting.pop())
        shown.update(re.findall(r"<bdi>(.*?)</bdi>", text := page.read_text()))
        waiting += {(page.parent / link).resolve() for link in re.findall(r'href="([^"#]+html)', text)} - visited
    assert shown == {clip.name for clip in clips}
    assert visit(tmp_path / "gallery/1-2.html", browser).faults == []


def test_ready_counts_with_four_modalities_in_cross_validation(tmp_path, browser):
    rng = np.random.default_rng(0)
    videos = [Entry(f"row {row}", tmp_path, "ab"[row % 2]) for row in range(24)]
    counts = rng.poisson(3, (24, 32)).astype(np.float32)
    counts[::2, 24:28] += 60  # only the last modality tells the classes apart
    counts[5] = 0
    widths = dict.fromkeys(("north", "east", "south", "west"), 8)
    write_bow(tmp_path / "bow.h5", videos, [Blocks(counts, widths)])
    (tmp_path / "settings.toml").write_text("[model]\ntopics = 4\n[evaluation]\nfolds = 2\n")
    results = tmp_path / "results"
    run_here(
        evaluate,
        collection=tmp_path / "bow.h5",
        workdir=tmp_path,
        output_dir=results,
        config=tmp_path / "settings.toml",
    )

    seen = visit(results / "report.html", browser)
    assert (seen.faults, seen.images) == ([], 0)
    assert "2-fold cross-validation on 24 videos" in seen.text
    assert "1 test video(s) had no usable evidence" in seen.text
    assert "west\t23\t100.0%\t100.0%" in seen.text
    assert "north\t23\t100.0%" not in seen.text
    assert "west topic" in seen.text


@pytest.mark.slow
def test_pages_of_ten_thousand_videos_stay_small(tmp_path):
    pages = report_size.evaluation_page(tmp_path, classes=45), report_size.prediction_page(tmp_path, 100, 50)
    for page in pages:
        assert 2e6 < page.stat().st_size < 5e6
