import json
import random
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from openpyxl import Workbook

from pipeline.collection.manifest import read_manifest
from pipeline.errors import PipelineError
from pipeline.workflows.importing import import_labels
from pipeline.workflows.predict import predict
from pipeline.workflows.train import train
from tests.annotations.samples import SAMPLES, elan, frames, seconds, task
from tests.commands import video_rtm
from tests.support import luigi, read_rows, run_here
from tests.videos import encode

BOTH = [("a.mp4", 1, 3, "fox"), ("a.mp4", 4, 6.5, "owl")]
BORIS = "Observation id,Media file,Total length,Behavior,Behavior type,Start (s),Stop (s)\n"


@dataclass
class Folder:
    root: Path

    def write(self, name, text):
        (file := self.root / "labels" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")
        return file

    def add(self, name):
        (video := self.root / "videos" / name).parent.mkdir(exist_ok=True)
        shutil.copy2(self.root / "videos/a.mp4", video)

    def read(self, name, text=None, **flags):
        """The manifest's rows, as training will read them. The warnings are kept."""
        labels = self.root / "labels" / name if text is None else self.write(name, text)
        paths = {"collection": self.root / "videos", "workdir": self.root / "work", "output_dir": self.root / "out"}
        self.warnings = "\n".join(run_here(import_labels, labels=labels, **paths | flags).warnings)
        self.entries = read_manifest(self.root / "out/labels.csv").entries
        return [(e.name.removeprefix("../videos/"), *(e.span or ()), e.label) for e in self.entries]


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """Of 10 seconds, at 24 and 30 frames a second."""
    folder = tmp_path_factory.mktemp("videos")
    for name, rate in ("a.mp4", 24), ("b.mp4", 30):
        encode(folder / name, np.zeros((10 * rate, 16, 16, 3), np.uint8), rate=rate)
    return folder


@pytest.fixture
def folder(videos, tmp_path):
    shutil.copytree(videos, tmp_path / "videos")
    return Folder(tmp_path)


@pytest.mark.parametrize("name", SAMPLES)
def test_each_format_gives_the_same_rows(folder, name):
    assert folder.read(name, SAMPLES[name]) == BOTH


def test_a_time_is_not_taken_for_a_videos_name(folder):
    assert folder.read("a.csv", "1.264,2.360,fox\n3.265,4.360,owl\n")[0] == ("a.mp4", 1.264, 2.36, "fox")


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("a.mp4,1.264", ("a.mp4", "1.264")),
        ("12.264 1.360", ("12.264", "1.360")),
        ("Up to 704.264\npath,label\na.mp4,fox", ("a.mp4", "fox")),
    ],
)
def test_nor_is_a_number_in_a_manifest(folder, text, row):
    collection = read_manifest(folder.write("list.csv", text))
    assert [(entry.name, entry.label) for entry in collection.entries] == [row] and not collection.warnings


def test_a_workbook_is_read_like_its_table(folder):
    book = Workbook()
    for line in SAMPLES["tabular.csv"].splitlines():
        book.active.append(line.split(","))
    book.save(folder.write("events.xlsx", ""))
    assert folder.read("events.xlsx") == BOTH


def test_unmarked_time_is_other_only_on_request_and_where_somebody_has_looked(folder):
    for name in "unseen.mp4", "skipped.mp4", "unlisted.mp4":
        folder.add(name)
    tasks = [task("a.mp4", seconds("fox", 2, 4)), task("b.mp4"), {"data": {"video": "unseen.mp4"}}]
    folder.write("tasks.json", [*tasks, task("skipped.mp4", was_cancelled=True)])
    rest = [("skipped.mp4", ""), ("unseen.mp4", "")]
    assert folder.read("tasks.json") == [("a.mp4", 2, 4, "fox"), ("b.mp4", ""), *rest]
    others = [("a.mp4", 0, 2, "other"), ("a.mp4", 2, 4, "fox"), ("a.mp4", 4, np.inf, "other"), ("b.mp4", "other")]
    assert folder.read("tasks.json", unmarked="other") == [*others, *rest]


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("a.txt", "0.0\t3.0\tfox\n3.0\t10.0\t\n", "no name"),
        ("a.txt", "0.0\t3.0\tfox\n10.0\t3.0\towl\n", "end before they start"),
        ("a.txt", "0.0\t3.0\tfox\n30.0\t33.0\towl\n", "outside their video"),
        ("a.csv", "Behavior,Time,Status\nfox,0,START\nfox,3,STOP\nowl,3.5,START\n", "no stop"),
        ("a.eaf", elan({"animals": [(0, 3000, "fox"), (None, None, "owl")]}), "no time"),
    ],
)
def test_what_is_left_out_is_named_and_never_becomes_other(folder, name, text, reason):
    assert folder.read(name, text, unmarked="other") == [("a.mp4", 0, 3, "fox")]
    assert reason in folder.warnings


def test_points_become_ranges_and_overlaps_become_tags(folder):
    assert folder.read("a.txt", "0.1\t0.1\t1\n5\t5\t2\n7\t7.1\t2\n10\t10\t1\n") == [
        ("a.mp4", 0, 1, "1"),
        ("a.mp4", 4.5, 5.5, "2"),
        ("a.mp4", 6.925, 7.175, "2"),
        ("a.mp4", 9, 10, "1"),
    ]
    assert folder.entries[0].tags is None
    folder.read("a.txt", "0\t8\tfox, red\n1\t2\t[a, b]\n2\t3\t=1+1\n", unmarked="other")
    assert [entry.tags for entry in folder.entries] == [("fox, red",), ("[a, b]",), ("=1+1",), ()]


def test_times_run_on_across_the_videos_of_an_observation(folder):
    rows = "x,a.mp4,20,fox,STATE,8,12\nx,b.mp4,20,owl,POINT,15,15\n"
    expected = [("a.mp4", 8, 10, "fox"), ("b.mp4", 0, 2, "fox"), ("b.mp4", 4.5, 5.5, "owl")]
    assert folder.read("old.csv", BORIS + rows) == expected
    # A video with no events lay between them.
    assert folder.read("old.csv", BORIS + "x,a.mp4,30,fox,STATE,1,3\nx,b.mp4,30,owl,POINT,25,25\n") == BOTH[:1]
    assert "left out b.mp4" in folder.warnings
    # Here a.mp4 is longer than the one that was played.
    assert folder.read("old.csv", BORIS + "x,a.mp4,15,fox,STATE,1,3\nx,b.mp4,15,owl,POINT,7,7\n") == BOTH[:1]
    header = "Observation id,Source,Media duration (s),Behavior,Start (s),Stop (s)\n"
    row = "x,player #1:gone.mp4;b.mp4|player #2:a.mp4,60.000;10.000|10.000,owl,61,62\n"
    assert folder.read("new.csv", header + row) == [("b.mp4", 1, 2, "owl")]


def test_an_ambiguous_file_lists_the_choices_and_their_flag(folder):
    child = '<REF_ANNOTATION ANNOTATION_REF="a1"><ANNOTATION_VALUE>loud</ANNOTATION_VALUE></REF_ANNOTATION>'
    raven = "Begin Time (s)\tEnd Time (s)\tSpecies\tCall\n1\t3\tfox\tloud\n4\t5\tfox\t\n"
    for name, text, said, flags, rows in [
        (
            "a.eaf",
            elan({"who": [(1000, 3000, "fox")], "how": [child]}),
            r'--tier.*"how" \(loud',
            {"tier": "HOW"},
            (1, 3),
        ),
        ("a.txt", raven, r'--tier.*"Species" \(fox\), "Call"', {"tier": "Call"}, (1, 3)),
        ("b.json", task("b.mp4", frames("loud", 31, 90)), "--frame-rate 24.*30", {"frame_rate": "video"}, (1, 3)),
        ("b.json", task("b.mp4", frames("loud", 31, 90)), "--frame-rate", {"frame_rate": "24"}, (1.25, 3.75)),
        ("a.llc", "{cutSegments: [{end: 3}]}", "--unnamed CLASS", {"unnamed": "loud"}, (0, 3)),
    ]:
        with pytest.raises(PipelineError, match=said):
            folder.read(name, text)
        assert [row[1:] for row in folder.read(name, **flags)] == [(*rows, "loud")]
    with pytest.raises(PipelineError, match=r"no tier or column 'Cal'.*\"Call\""):
        folder.read("a.txt", tier="Cal")


def test_whole_numbers_that_may_be_frames_or_seconds_are_not_guessed(folder):
    encode(folder.root / "videos/long.mp4", np.zeros((600, 16, 16, 3), np.uint8), rate=2)
    with pytest.raises(PipelineError, match="--frame-rate none"):
        folder.read("long.csv", "10,20,fox\n")
    assert folder.read("long.csv", frame_rate="none") == [("long.mp4", 10, 20, "fox")]
    assert folder.read("long.csv", frame_rate="video") == [("long.mp4", 5, 10, "fox")]


def test_no_video_gets_the_labels_of_a_namesake(folder):
    for name in "day1/x.mp4", "day1/y.mp4", "day2/y.mp4", "cam.mp4":
        folder.add(name)
    names = {"C:\\day1\\x.mp4": "fox", "C:\\day2\\x.mp4": "owl", "/m/day2/y.mp4": "cat", "/m/y.mp4": "dog"}
    folder.write("tasks.json", [task(name, {"choices": [label]}) for name, label in names.items()])
    folder.write("cam_day2.txt", "1\t2\tbat\n")
    folder.write("notes.txt", "Ask Ann about these.")
    assert folder.read("") == [("day1/x.mp4", "fox"), ("day2/y.mp4", "cat")]
    for name in "day2\\x.mp4", "day1/y.mp4 or day2/y.mp4", "cam_day2", "notes.txt":
        assert name in folder.warnings


@pytest.mark.parametrize("name", ["C:/north/card/x.mp4", "C:/south/card/x(1).mp4"])
def test_a_missing_videos_labels_do_not_go_to_a_likeness(folder, name):
    for site in "north", "south":
        (folder.root / "videos" / site).mkdir()
    for video in "north/card/y (2).mp4", "south/card/x.mp4", "south/card/x1.mp4":
        folder.add(video)
    tasks = [task(name, {"choices": ["owl"]}), task("/data/upload/1/0123abcd-y_2.mp4", {"choices": ["fox"]})]
    assert folder.read("tasks.json", tasks) == [("north/card/y (2).mp4", "fox")]
    assert name in folder.warnings


def test_a_file_that_is_named_after_one_video_and_links_another_is_pointed_out(folder):
    assert folder.read("b.eaf", SAMPLES["values.eaf"]) == BOTH
    assert "named after b.mp4" in folder.warnings


def test_files_with_labels_in_different_tiers_ask_which(folder):
    folder.write("a.eaf", elan({"animals": [(1000, 3000, "fox")], "notes": []}, media=""))
    folder.write("b.eaf", elan({"animals": [], "notes": [(1000, 3000, "it rains")]}, media=""))
    with pytest.raises(PipelineError, match=r'--tier.*"animals" \(fox\), "notes"'):
        folder.read("")
    assert folder.read("", tier="animals") == [BOTH[0], ("b.mp4", "")]


def test_ravens_file_names_counts_and_empty_results_are_no_labels(folder):
    times = "Begin Time (s)\tEnd Time (s)\t"
    with pytest.raises(PipelineError, match="several files"):
        folder.read("a.txt", f"{times}sound.files\tSpecies\n1\t3\ta.wav\tfox\n4\t5\tb.wav\towl\n")
    with pytest.raises(PipelineError, match="--tier"):
        folder.read("a.txt", f"{times}Quality\tAnnotation\n1\t3\t5\t\n")
    rows = "1\t3\tfox\ta.wav\t1\n10\t13\tnocall\tb.wav\t0\n"
    assert folder.read("all.txt", f"{times}Common Name\tBegin Path\tFile Offset (s)\n{rows}") == [
        BOTH[0],
        ("b.mp4", ""),
    ]


def test_a_second_import_into_the_collection_finds_a_moved_video(folder):
    videos, labels = folder.root / "videos", folder.write("a.txt", SAMPLES["a_labels.txt"])
    flags = {"collection": videos, "output_dir": videos, "workdir": folder.root / "work", "labels": labels}
    run_here(import_labels, **flags)
    folder.add("seen/a.mp4")
    (videos / "a.mp4").unlink()
    run_here(import_labels, **flags)
    assert [row["path"] for row in read_rows(videos / "labels.csv")] == ["seen/a.mp4"] * 2


@pytest.mark.parametrize(
    "header", ["start,duration,label", "t,x,y", "video_id,start,end,label", "start,end,label,video"]
)
def test_another_table_of_numbers_is_not_taken_for_ranges(folder, header):
    with pytest.raises(PipelineError, match="known format"):
        folder.read("a.csv", f"{header}\n1.5,2.5,3.5{',4' * (header.count(',') - 2)}\n")


@pytest.mark.parametrize(("third", "sides"), [([], ["train", "test", "test"]), (1, ["train", "train", "test"])])
def test_subsets_are_kept(folder, third, sides):
    folder.add("v_c.mp4")
    marks = [{"label": "fox", "segment": ["1", "3"]}]
    subsets = {"a": ("training", marks), "b": ("validation", marks), "c": ("testing", third and marks)}
    folder.read("a.json", {"database": {name: {"subset": s, "annotations": m} for name, (s, m) in subsets.items()}})
    assert [entry.split for entry in folder.entries] == sides


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.eaf", '<!DOCTYPE a [<!ENTITY b "c">]><ANNOTATION_DOCUMENT>&b;</ANNOTATION_DOCUMENT>', "DOCTYPE"),
        ("a.eaf", "<a>" * 100_000, "nested"),
        ("a.json", "[" * 100_000, "nested"),
        ("a.json", "[" + "0," * 5_000_001, "limit"),
        ("a.csv", "annotation_id,annotator,video,label\n1,1,a.mp4," + '[{"a":' * 1000, "nested"),
    ],
    ids=range(5),
)
def test_hostile_files_are_refused(folder, name, text, cause):
    with pytest.raises(PipelineError, match=cause):
        folder.read(name, text)


@pytest.mark.parametrize("rounds", [3, pytest.param(100, marks=pytest.mark.slow)])
def test_a_damaged_file_gives_a_readable_manifest_or_a_clear_error(folder, rounds):
    rng = random.Random(rounds)
    pieces = [
        *"\"',;\t\n\r\0\\{}[]<>&-:.0/",
        "",
        "null",
        "NaN",
        "1e999",
        "9" * 5000,
        "-1",
        "NA",
        "{}",
        "[]",
        "\\ud800",
        "é",
    ]
    for name, text in [*SAMPLES.items()] * rounds:
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 0, 1, 3, 10]) :]
        try:
            folder.read(name, text, unmarked="other")
        except PipelineError as error:
            assert name in str(error) and "out/labels.csv" not in str(error), text


def test_an_edited_manifest_is_kept_and_a_tools_file_names_the_command(folder):
    flags = "--workdir=work", "--output-dir=out"
    for name in "tabular.csv", "a.mp4.csv", "values.eaf":
        said = video_rtm("train", file := folder.write(name, SAMPLES[name]), *flags, cwd=folder.root, status=1).stderr
        assert f'video-rtm import VIDEOS --labels "{file}"' in said
    folder.read("values.eaf")
    (folder.root / "out/labels.csv").write_text("mine")
    done = luigi("Import", collection="videos", labels=file, workdir="work", output_dir="out", cwd=folder.root)
    assert "Imported 2 label(s) of 1 video(s)" in done.stdout
    assert [kept.read_text() for kept in folder.root.glob("out/labels.edited-*")] == ["mine"]


@pytest.mark.slow
def test_imported_labels_train_the_model_of_the_plain_manifest(project):
    videos = {path: path.relative_to(project.root).as_posix() for path in sorted(project.collection.glob("*/*/*"))}
    files = {
        "plain.csv": "path,start,end,label\n"
        + "".join(f"{name},0.25,1.25,{v.parent.name}\n" for v, name in videos.items()),
        "boris.csv": BORIS
        + "".join(f"{name},D:/{name},1.5,{v.parent.name},STATE,0.25,1.25\n" for v, name in videos.items()),
        "studio.json": json.dumps([task(f"/{name}", frames(v.parent.name, 7, 30)) for v, name in videos.items()]),
    }
    results = []
    for name, text in files.items():
        (manifest := project.root / name).write_text(text)
        flags = project.flags | {"output_dir": (out := project.root / manifest.stem)}
        if name != "plain.csv":
            run_here(import_labels, labels=manifest, **flags)
            manifest = out / "labels.csv"
        run_here(train, **flags | {"collection": manifest})
        run_here(predict, model=out / "model.h5", **flags)
        results.append(((out / "model.h5").read_bytes(), read_rows(out / "predictions.csv")))
    assert results[0] == results[1] == results[2]
