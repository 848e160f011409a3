"""The seconds that the report adds to `Evaluate` or, given a model, to `Predict`.

python -m benchmarks.report_time COLLECTION --workdir DIR [--model FILE] [--window SECONDS]
"""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from pipeline.workflows import evaluate, predict
from pipeline.workflows.running import Options, open_workspace, run


def timed(write_page):
    def write(path, *arguments):
        start = time.perf_counter()
        write_page(path, *arguments)
        print(f"report.html: {time.perf_counter() - start:.2f} s, {path.stat().st_size / 1e6:.2f} MB")

    return write


def main():
    def absolute(text):
        return Path(text).absolute()

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("collection", type=absolute)
    parser.add_argument("--workdir", type=absolute, required=True)
    parser.add_argument("--model", type=absolute)
    parser.add_argument("--window", type=float)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as results,
        patch.object(evaluate, "write_evaluation_page", timed(evaluate.write_evaluation_page)),
        patch.object(predict, "write_prediction_page", timed(predict.write_prediction_page)),
    ):
        options = Options("Report", output_dir=Path(results), **vars(arguments))
        workspace = open_workspace(options)
        with closing(workspace.workers):
            run(predict.predict if arguments.model else evaluate.evaluate, workspace, options)


if __name__ == "__main__":
    main()
