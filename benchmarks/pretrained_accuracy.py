"""The `pretrained` preset with few labels, by what the classes are called; and what it does with none.

    python -m benchmarks.pretrained_accuracy ucf10/labels.csv WORKDIR [--draws 3] [--config FILE]

The manifest gives a split. With few labels, the other training videos join in unlabelled.
"""

import tempfile
from pathlib import Path

import numpy as np

import pipeline
from benchmarks.measuring import print_table
from benchmarks.pretrained_common import Problem, absolute, parser_for
from pipeline.collection.labels import classes_of
from pipeline.stages.names import in_words, name_hint
from pipeline.workflows.predict import predict
from pipeline.workflows.running import Options, open_workspace
from tests.support import read_rows, run_here

LABELS_PER_CLASS = (None, 10, 3, 1)


def with_few_labels(problem, draws, workdir):
    workspace, rng = open_workspace(Options("", workdir=workdir)), np.random.default_rng(0)
    block, names = name_hint(workspace, problem.features, classes_of(problem.videos))
    hints = {
        "Their own": lambda: (block, names),
        "None": lambda: None,
        "Shuffled": lambda: (block, rng.permutation(names)),
    }
    rows = []
    for title, hint in hints.items():
        row = [
            np.mean([problem.rtm_accuracy(labelled, hint()) for labelled in problem.draws(n, draws)])
            for n in LABELS_PER_CLASS
        ]
        rows.append((title, *row, np.mean(row)))
    print_table(("Names", "All labels", "10", "3", "1", "Mean"), rows)


def with_no_labels(manifest, videos, options):
    classes = classes_of(videos)
    with tempfile.TemporaryDirectory() as folder:
        run_here(predict, collection=manifest, classes=",".join(classes), output_dir=Path(folder), **options)
        right = [row["predicted"] == row["label"] for row in read_rows(Path(folder, "predictions.csv"))]

    def first_ten(label, group, **query):
        clips = [clip for clip, _ in pipeline.search(manifest, **query, **options) if clip.group != group]
        return [clip.label == label for clip in clips[:10]]

    by_text = [first_ten(name, None, text=in_words(name)) for name in classes]
    by_example = [first_ten(video.label, video.group, like=video.path) for video in videos[::5]]
    print_table(
        ("--classes", "--text", "--like, other groups"),
        [[100 * np.mean(hits) for hits in (right, by_text, by_example)]],
    )


def main():
    parser = parser_for(__doc__)
    parser.add_argument("manifest", type=absolute)
    parser.add_argument("workdir", type=absolute)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--config", default="pretrained")
    arguments = parser.parse_args()
    problem = Problem.of(arguments.manifest, arguments.config, arguments.workdir, arguments.jobs)
    with_few_labels(problem, arguments.draws, arguments.workdir)
    if problem.counts.block("xclip").matrix.any():
        with_no_labels(arguments.manifest, problem.videos, {"workdir": arguments.workdir, "config": arguments.config})


if __name__ == "__main__":
    main()
