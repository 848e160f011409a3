import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.collection import manifest
from pipeline.collection.reading import read_collection
from pipeline.errors import PipelineError

CLEAN = "path,label,group,split\nclips/été.mp4,café,g1,train\nclips/b.mp4,Straße,g2,test\nclips/c.mp4,,,\n"
EXPECTED = [("été.mp4", "café", "g1", "train"), ("b.mp4", "Straße", "g2", "test"), ("c.mp4", "", "", "")]


def read(folder, content):
    file = folder / "labels.csv"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_collection(file)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CLEAN, id="clean"),
        *(pytest.param(CLEAN.encode(name), id=name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")),
        pytest.param(CLEAN.replace("\n", "\r\n"), id="crlf"),
        pytest.param(CLEAN.replace("\n", "\r"), id="cr"),
        pytest.param(CLEAN.replace(",", ";"), id="semicolons"),
        pytest.param(CLEAN.replace(",", "\t"), id="tabs"),
        pytest.param("sep=;\n" + CLEAN.replace(",", ";"), id="separator line"),
        pytest.param(CLEAN.replace("path,label", "PATH,Label").replace("train", "Train"), id="case"),
        pytest.param(CLEAN.replace(",", " , "), id="spaces"),
        pytest.param("My videos, 2026\n\n" + CLEAN, id="title"),
        pytest.param(CLEAN.replace("\n", "\n,,,\n\n"), id="empty rows"),
        pytest.param(CLEAN.replace("\n", ",,\n"), id="empty columns"),
        pytest.param(CLEAN.replace("/", "\\"), id="backslashes"),
        pytest.param(CLEAN.replace("é", "e\u0301"), id="decomposed accents"),
        pytest.param(CLEAN + CLEAN, id="joined twice"),
    ],
)
def test_files_as_people_save_them_read_alike(tmp_path, content):
    (tmp_path / "clips").mkdir()
    for name, *_ in EXPECTED:
        (tmp_path / "clips" / name).touch()
    videos = read(tmp_path, content).videos
    assert [(v.path, v.label, v.group, v.split) for v in videos] == [(tmp_path / "clips" / n, *r) for n, *r in EXPECTED]


def test_labels_stay_what_they_are(tmp_path):
    labels = ["NA", "None", "01", "1", "-1", "null", "1e3"]
    videos = read(tmp_path, "path,label\n" + "".join(f"{i}.mp4,{label}\n" for i, label in enumerate(labels))).videos
    assert [video.label for video in videos] == labels


def test_attribute_columns(tmp_path):
    collection = read(tmp_path, "path,label,attr_group,Attr Night\na.mp4,x,1,0\nb.mp4,y,FALSE,TRUE\n")
    assert collection.attribute_names == ("group", "night")
    assert [video.attributes for video in collection.videos] == [(1, 0), (0, 1)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column named path"),
        ("file,label\na.mp4,x\n", "no column named path"),
        ("path,label\n", "lists no videos"),
        ("path,label,label\na.mp4,x,y\n", "two columns named label"),
        ("path,label,group_id\na.mp4,x,1\n", "'group_id' but none named group"),
        ("path,lable\na.mp4,x\n", "'lable' but none named label"),
        ("path,label\na.mp4,x\n\n,y\n", "row 4: the path is empty"),
        ("path,label\na,b.mp4,x\n", "row 2: more cells than the header"),
        ("path,label,split\na.mp4,x,tset\n", "row 2: the split is 'tset'"),
        ("path,label,attr_a\na.mp4,x,2\n", "row 2: attr_a is '2'"),
        ('path,label\na.mp4,"x\nb.mp4,y\n', "row 2: .*quote that is never closed"),
    ],
)
def test_errors_name_the_file_and_the_cause(tmp_path, content, message):
    with pytest.raises(PipelineError, match=rf"labels\.csv.*{message}"):
        read(tmp_path, content)


def test_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(manifest, "MAX_VIDEOS", 2)
    with pytest.raises(PipelineError, match="limit of 2 videos"):
        read(tmp_path, CLEAN)
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(101 * 2**20)
    with pytest.raises(PipelineError, match="limit of 100 MB"):
        read_collection(tmp_path / "huge.csv")


cells = st.text("abcXY01 ,;|\"'é日-=", max_size=8).map(str.strip)


@given(
    rows=st.lists(st.tuples(cells, cells, cells), min_size=1, max_size=6),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_whatever_is_written_is_read_back(tmp_path_factory, rows, delimiter, quoting, encoding):
    rows = [(f"{index}{name}.mp4", label, group) for index, (name, label, group) in enumerate(rows)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("path", "label", "group"), *rows])
    videos = read(tmp_path_factory.mktemp("manifest"), text.getvalue().encode(encoding)).videos
    assert [(video.name, video.label, video.group) for video in videos] == rows
