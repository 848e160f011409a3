"""`model.h5`: all that is needed to label a video, with no work folder and no settings file."""

import hashlib
import io
import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import h5py
import numpy as np

from pipeline.errors import PipelineError
from pipeline.modalities.base import Arrays
from pipeline.settings import Features
from pipeline.storage.hdf5 import read_strings, reading_hdf5, write_strings

if TYPE_CHECKING:
    from rtm import RelevanceTopicModel

FORMAT = "video-rtm model"
VERSION = 1


def model_bytes(
    classifier: "RelevanceTopicModel", classes: Sequence[str], features: Features | None, encoders: Mapping[str, Arrays]
) -> bytes:
    """The file's content. A model of ready counts has no `features` and no `encoders`."""
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file.attrs.update(format=FORMAT, format_version=VERSION)
        write_strings(file, "classes", classes)
        if features is not None:
            file["features"] = features.model_dump_json(include={"modalities", *features.modalities})
        for name, arrays in encoders.items():
            group = file.create_group(f"encoders/{name}")
            group.attrs["version"] = getattr(features, name).version
            group.update(arrays)
        classifier.save(file.create_group("classifier"))
        file.attrs["checksum"] = _checksum(file)
    return buffer.getvalue()


class ModelFile:
    """Read whole and at once, so that a promotion in the middle of a run cannot mix two models."""

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        if content is None and not path.is_file():
            raise PipelineError(f"{path}: no such model file; Train and Evaluate write one as model.h5")
        if content is None and not h5py.is_hdf5(path):
            raise PipelineError(f"{path} is not a {FORMAT} file; Train and Evaluate write one as model.h5")
        self.path = path
        self.content = path.read_bytes() if content is None else content
        with reading_hdf5(io.BytesIO(self.content), path, FORMAT, VERSION) as file:
            self.checksum = str(file.attrs["checksum"])
            if self.checksum != _checksum(file):
                raise ValueError("its checksum is wrong")
            self.classes = read_strings(file, "classes")
            self._features = json.loads(file["features"][()]) if "features" in file else None
            groups = file.get("encoders", {})
            self.encoders = {name: {key: np.array(array) for key, array in groups[name].items()} for name in groups}
            self._versions = {name: int(groups[name].attrs["version"]) for name in groups}

    @cached_property
    def features(self) -> Features:
        if self._features is None:
            raise PipelineError(f"{self.path} was fitted on ready counts and cannot read videos; Train one on videos")
        try:
            features = Features.model_validate(self._features)
        except ValueError:
            features = None
        if features is None or self._versions != {name: kind.version for name, kind in features.active.items()}:
            raise PipelineError(f"{self.path} uses features that this release does not have; upgrade video-rtm")
        return features

    @cached_property
    def classifier(self) -> "RelevanceTopicModel":
        """Its classes are indices into `classes`."""
        from rtm import RelevanceTopicModel

        with reading_hdf5(io.BytesIO(self.content), self.path, FORMAT, VERSION) as file:
            return RelevanceTopicModel.load(file["classifier"])


def _checksum(file: h5py.File) -> str:
    digest = hashlib.sha256()

    def add(name: str, node: h5py.HLObject) -> None:
        values = [name, *(value for item in sorted(node.attrs.items()) for value in item)]
        for value in [*values, node[()]] if isinstance(node, h5py.Dataset) else values:
            array = np.asarray(value)
            digest.update(ascii(array.tolist()).encode() if array.dtype.kind in "OSU" else array.tobytes())

    file.visititems(add)
    return digest.hexdigest()
