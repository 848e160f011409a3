"""What the benchmarks of the pretrained modality share: the plain `transformers` loop, and RTM on few labels."""

import argparse
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.collection.labels import UNLABELLED, class_numbers, classes_of
from pipeline.collection.splitting import group_numbers
from pipeline.encoders.blocks import Blocks
from pipeline.media.consumers import PictureConsumer
from pipeline.media.container import open_media
from pipeline.media.decoding import decode
from pipeline.modalities.pretrained import Pretrained
from pipeline.workflows.evaluate import prepare_folds
from pipeline.workflows.running import Options, open_workspace, run
from rtm import RelevanceTopicModel

SETTINGS = Pretrained()


def absolute(text):
    return Path(text).absolute()


def parser_for(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int)
    return parser


class _Frames(PictureConsumer):
    rate = SETTINGS.frames_per_second

    def __init__(self):
        self.frames = []

    def see(self, time, picture):
        self.frames.append(picture.rgb(SETTINGS.short_side))


def frames_of(path):
    """The frames that the preset is shown."""
    with open_media(path) as media:
        decode(media, [consumer := _Frames()])
    return np.stack(consumer.frames)


def plain_loop():
    """A function from a video's frames to the mean of their class tokens, by `transformers` in float32."""
    import torch
    from transformers import AutoModel

    torch.set_num_threads(1)  # more would add to its CPU time
    model = AutoModel.from_pretrained(SETTINGS.weights)
    mean, deviation = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])

    @torch.inference_mode()
    def embed(frames):
        pixels = ((torch.from_numpy(frames) / 255 - mean) / deviation).permute(0, 3, 1, 2)
        return torch.cat([model(batch).pooler_output for batch in pixels.split(8)]).mean(dim=0).numpy()

    return embed


@dataclass(frozen=True)
class Problem:
    """A collection as `Evaluate` splits and counts it. Codebooks use no labels, so they serve every draw."""

    videos: list
    counts: Blocks
    labels: np.ndarray
    train: np.ndarray
    test: np.ndarray

    @classmethod
    def of(cls, collection, config, workdir, jobs):
        options = Options("Evaluate", collection, workdir, config=config, jobs=jobs)
        workspace = open_workspace(options)
        with closing(workspace.workers):
            folds = run(lambda *_: prepare_folds(workspace, collection), workspace, options)
        split = folds.splits[0]
        videos = [*split.train, *split.test]
        train, test = np.split(np.arange(len(videos)), [len(split.train)])
        return cls(videos, folds.rows[0].read(videos), class_numbers(videos, classes_of(videos)), train, test)

    def draws(self, per_class, count):
        """Sets of training rows that keep their labels. With no `per_class`, there is one: all of them."""
        by_class = [self.train[self.labels[self.train] == label] for label in range(self.labels.max() + 1)]
        generators = map(np.random.default_rng, range(count if per_class else 1))
        return [np.concatenate([rng.permutation(rows)[:per_class] for rows in by_class]) for rng in generators]

    def rtm_accuracy(self, labelled):
        """In percent. The other training videos join in unlabelled, and the test videos not at all."""
        labels = np.where(np.isin(self.train, labelled), self.labels[self.train], UNLABELLED)
        groups = group_numbers([self.videos[row] for row in self.train])
        model = RelevanceTopicModel(**self.counts.layout, random_state=0)
        model.fit(self.counts.matrix[self.train], labels, groups=groups)
        return 100 * model.score(self.counts.matrix[self.test], self.labels[self.test])


def print_row(title, values):
    print(f"{title:<24}" + "".join(f"{value:>12}" if isinstance(value, str) else f"{value:12.1f}" for value in values))
