"""Compare: the paper's two tables, on one split, or on as many folds as the settings ask for."""

from dataclasses import replace
from pathlib import Path

from pipeline.collection.labels import classes_of
from pipeline.collection.splitting import Split, group_numbers, shared_sites, site_cautions
from pipeline.comparison.experiment import Experiment, list_cells
from pipeline.comparison.published import published_accuracy
from pipeline.comparison.tables import describe, tabulate, write_results
from pipeline.errors import PipelineError
from pipeline.formats import usaa
from pipeline.pages.comparison import write_comparison_page
from pipeline.settings import title_of
from pipeline.stages.needs import check_room_to_compare
from pipeline.stages.workspace import Workspace
from pipeline.storage.outputs import Outcome
from pipeline.workflows.evaluate import prepare_folds
from pipeline.workflows.options import Options
from pipeline.workflows.running import open_results, publish, warnings_of

FILES = ("comparison.csv", "comparison.html")


def compare(workspace: Workspace, options: Options) -> Outcome:
    output = open_results(options, "Compare", FILES)
    folds = prepare_folds(_on_one_split(workspace), options.source, check_room_to_compare)
    if several := sum(len(clip.classes) != 1 for clip in folds.splits[0].clips if clip.label):
        folds = replace(folds, splits=list(map(_with_one_class_each, folds.splits)))
        if any(not split.test or len(classes_of(split.train)) < 2 for split in folds.splits):
            raise PipelineError(
                f"{options.source} has too few videos with exactly one tag, and Compare can use no others; use Evaluate"
            )
    cells = list_cells(workspace.settings.comparison, list(folds.rows[0].read([]).widths), folds.splits)
    if not cells:
        raise PipelineError(f"{options.source} has no attributes, which every listed method needs; add attr_ columns")
    experiment = Experiment(workspace, cells, folds.splits, folds.rows)

    def write(folder: Path) -> Outcome:
        results = experiment.run()
        if not results:
            raise PipelineError(
                f"{options.source} holds too little evidence to train and test on; "
                "add videos that are neither blank nor silent"
            )
        classes, test = classes_of(folds.splits[0].clips), [clip for split in folds.splits for clip in split.test]
        figures = {cell: published_accuracy(cell) for cell in cells} if classes == sorted(usaa.CLASSES) else {}
        published = {result.cell: figure for result in results if (figure := figures.get(result.cell))}
        tables = tabulate(results, group_numbers(test))
        empty = {cell.panel.modality for cell in cells} - {table.panel.modality for table in tables}
        warnings = warnings_of(folds.source) + site_cautions(shared_sites(folds.splits))
        warnings += [f"{several} videos with several tags or none count as unlabelled"] * bool(several)
        warnings += [f"Table 1 leaves out {title_of(n)}: too few videos have it" for n in sorted(filter(None, empty))]
        write_results(folder / "comparison.csv", results, published)
        about = {"title": options.source.name, "classes": classes, "n_test": len(test), "warnings": warnings}
        write_comparison_page(folder / "comparison.html", tables, published, about)
        return Outcome(describe(tables), warnings)

    answers = [file.name for files in experiment.files.values() for file in files]
    return publish(workspace, output, [FILES, folds.source.clip_set.identity(), answers], write)


def _on_one_split(workspace: Workspace) -> Workspace:
    """Unless the settings ask for folds, since the many fits take long enough on one."""
    evaluation = workspace.settings.evaluation.model_copy(update={"folds": workspace.settings.evaluation.folds or 1})
    return replace(workspace, settings=workspace.settings.model_copy(update={"evaluation": evaluation}))


def _with_one_class_each(split: Split) -> Split:
    """The paper's methods know no tags."""
    return Split([replace(clip, label=clip.label * (len(clip.classes) == 1), tags=None) for clip in split.clips])
