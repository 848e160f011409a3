import csv
import io

import openpyxl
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
    return read_collection(file, set)


def rows_of(collection):
    return [(video.name, video.label, video.group, video.split) for video in collection.entries]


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
        pytest.param(CLEAN + "Total,3,,\n", id="totals"),
        pytest.param(f"```csv\n{CLEAN}```\n", id="fenced"),
        pytest.param(CLEAN + CLEAN, id="joined twice"),
        *(
            pytest.param(CLEAN.replace("path,label,group,split", header), id=header)
            for header in (
                "filename,class,subject,subset",
                "Video File,Category,group_id,Set",
                "file,labels,Actor,split",
            )
        ),
        pytest.param("Video,list\n" + CLEAN, id="title like a header"),
        pytest.param(CLEAN.replace("c.mp4,", "c.mp4,Unlabelled"), id="unlabelled"),
    ],
)
def test_files_as_people_save_them_read_alike(tmp_path, content):
    (tmp_path / "clips").mkdir()
    for name, *_ in EXPECTED:
        (tmp_path / "clips" / name).touch()
    videos = read(tmp_path, content).entries
    assert [(v.path, v.label, v.group, v.split) for v in videos] == [(tmp_path / "clips" / n, *r) for n, *r in EXPECTED]


def test_labels_stay_what_they_are(tmp_path):
    labels = ["NA", "None", "01", "1", "-1", "null", "1e3", "[noise]", "#1", "#cats"]
    videos = read(tmp_path, "path,label\n" + "".join(f"{i}.mp4,{label}\n" for i, label in enumerate(labels))).entries
    assert [video.label for video in videos] == labels


def test_attribute_columns(tmp_path):
    collection = read(tmp_path, "path,label,attr_group,Attr Night\na.mp4,x,1,0\nb.mp4,y,FALSE,TRUE\n")
    assert collection.attribute_names == ("group", "night")
    assert [video.attributes for video in collection.entries] == [(1, 0), (0, 1)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column named path"),
        ("thing,label\na.mp4,x\n", "no column named path"),
        ("path,class,category\na.mp4,x,p\nb.mp4,y,p\n", "label could be in 'class' or 'category'"),
        ("path,time_start,End Time (s),onset\na.mp4,0,10,0\n", r"times in time_start, End Time \(s\), onset"),
        ("a.mp4 1\nb.mp4 1 3\n", "row 2: more than a path and a label"),
        ("a.mp4,x,0,10\n", "row 1: more than a path and a label"),
        ("a.mp4 1\nframes 120 3\n", "row 2: no file name"),
        ("path,label\na.mp4,x\nlabel,path\ny,b.mp4\n", "row 3: a second header"),
        ("path,label,label\na.mp4,x,y\n", "two columns named label"),
        ("path,label,gruop\na.mp4,x,1\n", "'gruop' but none named group"),
        ("path,label,my_split\na.mp4,x,test\n", "'my_split' but none named split"),
        ("path,label\na.mp4,#N/A\n", "row 2: the label is the error #N/A; correct"),
        ("path;label;group\na.mp4;x;#BEZUG!\n", "row 2: the group is the error #BEZUG!"),
        ('path,label\na.mp4,"[{""end"":9,""labels"":[""x""]}]"\n', r"""row 2: the label is '\[{"end":9.* JSON"""),
        ("path\ttags\na.mp4\t['x', 'y']\n", "row 2: the tags is .* JSON or a list"),
        ("path,label\na.mp4,[]\n", "row 2: .* JSON"),
        ("path,lable\na.mp4,x\n", "'lable' but none named label"),
        ("path,label\na.mp4,x\n\n,y\n", "row 4: the path is empty"),
        ("path,label\na,b.mp4,x\n", "row 2: more cells than the header"),
        ("a.mp4 0 10 cat\n", "more than a path and a label"),
        ("path,label,split\na.mp4,x,tset\n", "row 2: the split is 'tset'"),
        ("path,label,attr_a\na.mp4,x,2\n", "row 2: attr_a is '2'"),
        ('path,label\na.mp4,"x\nb.mp4,y\n', "row 2: .*quote that is never closed"),
    ],
)
def test_errors_name_the_file_and_the_cause(tmp_path, content, message):
    with pytest.raises(PipelineError, match=rf"labels\.csv.*{message}"):
        read(tmp_path, content)


def test_a_header_alone_is_an_empty_collection(tmp_path):
    assert read(tmp_path, "path,label\n").entries == []


@pytest.mark.parametrize(
    ("content", "unused"),
    [
        ("path,label,class,start_date,end\na.mp4,x,y,2020,", "class, start_date"),
        ("path,label,age_group,agegroup,split_screen\na.mp4,x,1,1,no", "age_group, agegroup, split_screen"),
        ("path,label,note\na.mp4,x,#REF!", "note"),
        ("video,filename,target,category\n7,a.mp4,0,x", "video, target"),
        ("name,clip,label,subset\na.mp4,first,x,B", "clip, subset"),
    ],
)
def test_columns_that_are_not_used_are_named(tmp_path, content, unused):
    (tmp_path / "a.mp4").touch()
    collection = read(tmp_path, content)
    assert rows_of(collection) == [("a.mp4", "x", "", "")]
    assert collection.warnings[0].endswith(f"columns not used: {unused}")


def test_rows_above_the_header_are_named(tmp_path):
    assert "above the header are not used: 1;" in read(tmp_path, "a.mp4,x\npath,label\nz.mp4,y\n").warnings[0]


@pytest.mark.parametrize("separator", [" ", "  ", "\t", ",", "; "])
def test_lists_without_a_header(tmp_path, separator):
    rows = [("v1.0 final/a b.avi", ""), ("day 2/c 1.MP4", "0"), ("d.xyz", "playing guitar"), ("e.mp4", "video")]
    collection = read(tmp_path, "".join(f"{separator.join(row)}\r\n" for row in rows))
    assert [(video.name, video.label) for video in collection.entries] == rows


def test_ucf101_as_it_is_unpacked(tmp_path):
    video, lists = tmp_path / "UCF-101/Archery/v.avi", tmp_path / "ucfTrainTestlist"
    video.parent.mkdir(parents=True)
    video.touch()
    lists.mkdir()
    (lists / "classInd.txt").write_text("1 ApplyLipstick\n2 Archery\n")
    for content in ("Archery/v.avi 2\r\n", "Archery/v.avi\r\n"):
        (found,) = read(lists, content).entries
        assert (found.path.resolve(), found.label) == (video, "Archery")


def test_a_workbook_reads_as_it_was_typed(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the labels"])
    sheet = book.create_sheet("first")
    for row in ([], ["File", "Class", "Subject"], ["a.mp4", 1, 7.0], ["b.mp4", "01"], ["c.mp4", 2.5]):
        sheet.append(row)
    sheet.merge_cells("C3:C4")
    book.create_sheet("second").append(["d.mp4"])
    book.save(tmp_path / "labels.xlsx")
    collection = read_collection(tmp_path, set)
    assert rows_of(collection) == [("a.mp4", "1", "7", ""), ("b.mp4", "01", "7", ""), ("c.mp4", "2.5", "", "")]
    assert collection.entries[0].row == 3
    assert "only the sheet first is used, not second" in collection.warnings[0]
    (tmp_path / "labels.xlsx").write_text("path,label")
    with pytest.raises(PipelineError, match="cannot be read as a workbook"):
        read_collection(tmp_path, set)


@pytest.mark.parametrize("header", ["", "path,label,predicted,confidence,runner_up\n"])
@pytest.mark.parametrize(
    ("above", "group"),
    [
        ("path,label\na.mp4,x\nb.mp4,\nc.mp4,y\n", ""),
        ("label;group;path\nx;;a.mp4\n;g;b.mp4\ny;;c.mp4\n", "g"),
        ("path,label,group,split,attr_a\na.mp4,x\nb.mp4,,g\nc.mp4,y\n", "g"),
        ("a.mp4 x\nb.mp4\nc.mp4 y\n", ""),
    ],
)
def test_suggestions_can_be_pasted_under_any_manifest(tmp_path, above, group, header):
    odd = tmp_path / "d,\t.mp4"
    odd.touch()
    pasted = f'{tmp_path}/b.mp4,y,x,0.6,y\n{tmp_path}/c.mp4,,x,1.0,y\n"{tmp_path}/d,\\x09.mp4",x,y,0.5,x\n'
    collection = read(tmp_path, above + header + pasted)
    assert rows_of(collection) == [
        ("a.mp4", "x", "", ""),
        ("b.mp4", "y", group, ""),
        ("c.mp4", "y", "", ""),
        (str(odd), "x", "", ""),
    ]
    assert collection.warnings == []


def test_a_row_that_only_resembles_a_suggestion_keeps_its_group(tmp_path):
    assert rows_of(read(tmp_path, "path,label,group,score,note\n/a.mp4,x,g,0.5,dark\n")) == [("/a.mp4", "x", "g", "")]


def test_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(manifest, "MAX_VIDEOS", 2)
    with pytest.raises(PipelineError, match="limit of 2 videos"):
        read(tmp_path, CLEAN)
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(101 * 2**20)
    with pytest.raises(PipelineError, match="limit of 100 MB"):
        read_collection(tmp_path / "huge.csv", set)


cells = st.text("abcXY01 ,;|\"'é日-=", max_size=8).map(str.strip)


@given(
    rows=st.lists(st.tuples(cells, cells, cells), min_size=1, max_size=6),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_whatever_is_written_is_read_back(tmp_path_factory, rows, delimiter, quoting, encoding):
    rows = [(f"{index}{name}.mp4", label.replace(";", "|"), group) for index, (name, label, group) in enumerate(rows)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("path", "label", "group"), *rows])
    videos = read(tmp_path_factory.mktemp("manifest"), text.getvalue().encode(encoding)).entries
    assert [(video.name, video.label, video.group) for video in videos] == rows


def test_a_group_of_subjects_is_a_group_and_a_doubtful_one_is_refused(tmp_path):
    assert read(tmp_path, "path,label,subject_group\na.mp4,x,anna").entries[0].group == "anna"
    with pytest.raises(PipelineError, match="'group_label' but none named group"):
        read(tmp_path, "path,label,group_label\na.mp4,x,anna")
