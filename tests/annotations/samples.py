"""A small file of each format. All say that a.mp4 shows a fox from 1 to 3 s, and an owl from 4 to 6.5 s."""

import json


def elan(tiers, media='<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/My%20Data/a.mp4" MIME_TYPE="video/mp4"/>'):
    """`tiers` has, for each, (start, end, value) in milliseconds, or the XML of an annotation."""
    slots, body = [], ""
    for name, annotations in tiers.items():
        body += f'<TIER TIER_ID="{name}">'
        for each in annotations:
            if not isinstance(each, str):
                slots += each[:2]
                each = (
                    f'<ALIGNABLE_ANNOTATION ANNOTATION_ID="a{len(slots) // 2}" TIME_SLOT_REF1="t{len(slots) - 2}" '
                    f'TIME_SLOT_REF2="t{len(slots) - 1}"><ANNOTATION_VALUE>{each[2]}</ANNOTATION_VALUE>'
                    "</ALIGNABLE_ANNOTATION>"
                )
            body += f"<ANNOTATION>{each}</ANNOTATION>\n"
        body += "</TIER>"
    values = ("" if time is None else f'TIME_VALUE="{time}"' for time in slots)
    order = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{n}" {value}/>' for n, value in enumerate(values))
    return f"<ANNOTATION_DOCUMENT><HEADER>{media}</HEADER><TIME_ORDER>{order}</TIME_ORDER>{body}</ANNOTATION_DOCUMENT>"


def task(video, *values, name="label", **more):
    """Of Label Studio."""
    result = [{"from_name": name, "value": value} for value in values]
    return {"data": {"video": video}, "annotations": [{"result": result, **more}]}


def frames(label, first, last):
    return {"timelinelabels": [label], "ranges": [{"start": first, "end": last}]}


def seconds(label, start, end):
    return {"labels": [label], "start": start, "end": end}


def box(label, *times):
    return {"labels": [label], "sequence": [{"time": time, "enabled": time != times[-1]} for time in times]}


_RANGES = [seconds("fox", 1, 3), seconds("owl", 4, 6.5)]
_CELL = json.dumps(_RANGES).replace('"', '""')
SAMPLES = {
    "aggregated.tsv": (
        "Observation id\tSource\tTime offset (s)\tStart time\tSubject\tBehavior\tBehavior type\tStart (s)\tStop (s)\t"
        "Media file name\n"
        "one\tplayer #1:D:\\x\\a.mp4\t100\t09:00\tAnn\tfox\tSTATE\t101.000\t103.000\tD:\\x\\a.mp4\n"
        "one\tplayer #1:D:\\x\\a.mp4\t100\t09:00\tAnn\towl\tSTATE\t104.000\t106.500\tD:\\x\\a.mp4\n"
    ),
    "tabular.csv": (
        "Observation id,Subject,Behavior,Behavior type,Time,Media file name\n"
        "one,,fox,START,1.000,/x/a.mp4\none,,fox,STOP,3.000,/x/a.mp4\n"
        "one,,owl,START,4.000,/x/a.mp4\none,,owl,STOP,6.500,/x/a.mp4\n"
    ),
    "old tabular.csv": (
        "Observation id;one\n\nPlayer #1;/x/a.mp4\nTime offset (s);10,000\n\nTime;Media file path;Behavior;Status\n"
        "11,000;/x/a.mp4;fox;START\n13,000;/x/a.mp4;fox;STOP\n14,000;/x/a.mp4;owl;START\n16,500;/x/a.mp4;owl;STOP\n"
    ),
    "values.eaf": elan({"animals": [(1000, 3000, "fox"), (4000, 6500, "owl")], "default": []}),
    "a.eaf": elan({"fox": [(1000, 3000, "")], "owl": [(4000, 6500, "")]}, media=""),
    "origin.eaf": elan(
        {"animals": [(0, 2000, "fox"), (3000, 5500, "owl")]},
        '<MEDIA_DESCRIPTOR MEDIA_URL="gone.mp4"/><MEDIA_DESCRIPTOR MEDIA_URL="a.wav" TIME_ORIGIN="1000"/>',
    ),
    "a.Table.1.selections.txt": (
        "Selection\tView\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tSpecies\tNotes\n"
        '1\tWaveform 1\t1.0\t3.0\t0\tfox\t"faint\n1\tSpectrogram 1\t1.0\t3.0\t0\tfox\t"faint\n'
        "2\tWaveform 1\t4.0\t6.5\t0\towl\n"
    ),
    "several.txt": (
        "Selection\tBegin Time (s)\tEnd Time (s)\tBegin File\tFile Offset (s)\tAnnotation\n"
        "1\t61.0\t63.0\ta.wav\t1.0\tfox\n2\t64.0\t66.5\ta.wav\t4.0\towl\n"
    ),
    "a_labels.txt": "1.000000\t3.000000\tfox\n\\\t200.0\t900.0\n4.000000\t6.500000\towl",
    "a.mp4.csv": "Start,End,Name\n00:00:01.000,00:00:03.000,fox\n00:00:04.000,00:00:06.500,owl\n",
    "a-frames.csv": "24,72,fox\n96,156,owl\n",
    "cut.llc": (
        "{mediaFileName: 'a.mp4', cutSegments: [{start: 1, end: 3, name: 'fox'}, {start: 4, end: 6.5, name: 'owl'},]}"
    ),
    "timeline.json": json.dumps([task("/data/upload/1/0123abcd-a.mp4", frames("fox", 25, 72), frames("owl", 97, 156))]),
    "one task.json": json.dumps(task("https://example.org/x/a.mp4?signature=1", *_RANGES)),
    "boxes.json": json.dumps([task("s3://x/a.mp4", box("fox", 1, 2, 3), box("owl", 4, 6.5))]),
    "min.json": json.dumps([{"video": "a.mp4", "label": _RANGES, "annotation_id": 1, "site": "north"}]),
    "studio.csv": f'annotation_id,annotator,audio,label\n1,1,/data/local-files/?d=x/a.mp4,"{_CELL}"\n',
    "anet.json": json.dumps(
        {
            "database": {
                "a": {"annotations": [{"label": r["labels"][0], "segment": [r["start"], r["end"]]} for r in _RANGES]}
            }
        }
    ),
}
