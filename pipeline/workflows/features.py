"""Features: blocks alone, for use with other tools or a later `Evaluate`."""

from collections.abc import Sequence
from pathlib import Path

from pipeline.collection.clips import Clip, ClipSet
from pipeline.collection.labels import check_copies, check_labels
from pipeline.collection.splitting import Split, shared_sites, single_split, site_cautions
from pipeline.encoders.base import Arrays
from pipeline.errors import PipelineError
from pipeline.execution.progress import batches
from pipeline.formats.bow import write_bow
from pipeline.formats.model import read_model
from pipeline.settings import Settings, title_of
from pipeline.stages.codebook import codebooks_of, fit_codebooks
from pipeline.stages.extract import check_readable, extract, follow_subjects
from pipeline.stages.near_copies import find_near_copies
from pipeline.stages.quantise import Quantised, quantise
from pipeline.stages.scan import scan
from pipeline.stages.workspace import Workspace
from pipeline.storage.outputs import Outcome
from pipeline.workflows import demo
from pipeline.workflows.evaluate import evaluate
from pipeline.workflows.options import Options
from pipeline.workflows.running import list_videos, open_results, partly_done, publish, warnings_of
from pipeline.workflows.train import as_training_rows

FILES = ("bow.h5",)
_CENTRED_ON = 1000  # clips at most


def features(workspace: Workspace, options: Options) -> Outcome:
    results, settings = open_results(options, "Features", FILES), workspace.settings
    model = workspace.remember(read_model, options.model) if options.model else None
    collection = list_videos(workspace, options.source)
    if not model or not collection.entries:  # with a model, labels are only copied
        check_labels(collection)
    clip_set = scan(workspace, collection)
    descriptors = extract(workspace, clip_set, model.features if model else settings, preload="h5py")
    check_readable(descriptors.clip_set, 1 if model else settings.videos.max_unreadable)
    descriptors = (find_near_copies if model else as_training_rows)(workspace, descriptors)
    if model:
        split, codebooks = Split(descriptors.clip_set.clips), codebooks_of(workspace, model)
    else:
        split = _divide(descriptors.clip_set, settings)
        descriptors = follow_subjects(workspace, descriptors, split.train)
        codebooks = fit_codebooks(workspace, descriptors, split.train, standalone=True)
    rows = quantise(workspace, descriptors, codebooks, split.clips)

    def write(folder: Path) -> Outcome:
        blocks = map(rows.read, batches(split.clips, "bow.h5"))
        centres = {} if model else _centres(rows, split.train)
        write_bow(folder / "bow.h5", split.clips, blocks, collection.attribute_names, centres)
        widths = ", ".join(f"{title_of(name)} {width}" for name, width in rows.read([]).widths.items())
        warnings = warnings_of(descriptors) + site_cautions(shared_sites([split]))
        outcome = Outcome([f"Counted the words of {len(split.clips)} videos: {widths}"], warnings)
        return partly_done(workspace, outcome, descriptors.clip_set) if model else outcome

    return publish(workspace, results, [FILES, descriptors.clip_set.identity(), rows.key, bool(model)], write)


def first_stages(workspace: Workspace, options: Options) -> Outcome:
    """What a stage before Fit is part of, when it is asked for by name. `Features` needs no labels."""
    return (evaluate if options.source == demo.folder_in(workspace.cache) else features)(workspace, options)


def _centres(rows: Quantised, train: Sequence[Clip]) -> Arrays:
    """The training mean of each block that depends on its clip alone. A classifier does better without it."""
    names = [name for name, recipe in rows.recipes.items() if recipe.encoder.standalone()]
    sample = rows.read(train[:: 1 + len(train) // _CENTRED_ON] if names else [])
    blocks = {name: block for name in names if (block := sample.block(name)).has_evidence().any()}
    return {name: block.matrix[block.has_evidence()].mean(axis=0) for name, block in blocks.items()}


def _divide(clip_set: ClipSet, settings: Settings) -> Split:
    """`Evaluate`'s split, so that the codebooks never see a video which it would test on."""
    source = clip_set.collection.source
    check_copies(source, clip_set.clips)
    split = single_split(source, clip_set.clips, test_share=settings.evaluation.test_share, seed=settings.seed)
    if not split.train:
        raise PipelineError(f"{source} has only test videos to fit codebooks on; give a --model")
    return split
