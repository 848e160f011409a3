"""Compare: the paper's two tables, on the split that `Evaluate` would use."""

from functools import cached_property
from pathlib import Path

from pipeline.collection.labels import classes_of
from pipeline.comparison.experiment import Experiment
from pipeline.comparison.grid import list_cells
from pipeline.comparison.published import published_accuracy
from pipeline.comparison.results import write_results
from pipeline.errors import PipelineError
from pipeline.jobs.evaluate import Evaluate
from pipeline.stages.fit import Fit, group_numbers
from pipeline.stages.sources import ReadyCounts
from pipeline.storage.outputs import Outcome


class Compare(Evaluate):
    files = ("comparison.csv", "comparison.html")

    @property
    def collection_path(self) -> Path:
        return super(Evaluate, self).collection_path  # there is no demo

    @cached_property
    def fits(self) -> list[Fit]:
        return []

    @cached_property
    def experiment(self) -> Experiment:
        modalities = self.source.read([]).widths if isinstance(self.source, ReadyCounts) else self.features.modalities
        cells = list_cells(self.settings.comparison, list(modalities), self.splits)
        if not cells:
            raise PipelineError(
                f"{self.collection_path} has no attributes, which every listed method needs; add attr_ columns"
            )
        return Experiment(self.workspace, cells, self.splits, self.counters)

    def inputs(self) -> list[object]:
        return [*super().inputs(), [file.name for files in self.experiment.files.values() for file in files]]

    def write(self, folder: Path) -> Outcome:
        from pipeline.comparison.page import write_comparison_page
        from pipeline.comparison.tables import describe, tabulate
        from pipeline.importers import usaa

        self.experiment.run()
        results = self.experiment.results()
        if not results:
            raise PipelineError(
                f"{self.collection_path} holds too little evidence to train and test on; "
                "add videos that are neither blank nor silent"
            )
        classes, test = classes_of(self.source.videos), [video for split in self.splits for video in split.test]
        published = {
            result.cell: figure
            for result in results
            if classes == sorted(usaa.CLASSES) and (figure := published_accuracy(result.cell))
        }
        tables = tabulate(results, group_numbers(test))
        empty = {cell.block for cell in self.experiment.files} - {table.block for table in tables}
        warnings = self.warnings() + [
            f"Table 1 leaves out {modality}: too few videos have it"
            for modality in sorted(block.modality for block in empty if block.modality)
        ]
        write_results(folder / "comparison.csv", results, published)
        write_comparison_page(
            folder / "comparison.html",
            title=self.collection_path.name,
            tables=tables,
            published=published,
            classes=classes,
            n_test=len(test),
            warnings=warnings,
        )
        return Outcome(describe(tables), warnings)
