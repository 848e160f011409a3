"""The seconds that the report adds to `Evaluate` or, given a model, to `Predict`, imports included.

python benchmarks/report_time.py COLLECTION --workdir DIR [--model FILE] [--window SECONDS]
"""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

from pipeline.jobs.base import Options
from pipeline.jobs.evaluate import Evaluate
from pipeline.jobs.predict import Predict


class TimedReport:
    def write_report(self, *arguments):
        start = time.perf_counter()
        super().write_report(*arguments)
        self.report_seconds = time.perf_counter() - start


class TimedEvaluate(TimedReport, Evaluate):
    pass


class TimedPredict(TimedReport, Predict):
    pass


def main():
    def absolute(text):
        return Path(text).absolute()

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("collection", type=absolute)
    parser.add_argument("--workdir", type=absolute, required=True)
    parser.add_argument("--model", type=absolute)
    parser.add_argument("--window", type=float)
    arguments = parser.parse_args()
    job_class = TimedPredict if arguments.model else TimedEvaluate
    with (
        tempfile.TemporaryDirectory() as results,
        closing(job_class(Options(output_dir=Path(results), **vars(arguments)))) as job,
    ):
        job.finish()
        megabytes = Path(results, "report.html").stat().st_size / 1e6
    print(f"report.html: {job.report_seconds:.2f} s, {megabytes:.2f} MB")


if __name__ == "__main__":
    main()
