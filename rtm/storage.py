"""Saving a fitted estimator to HDF5: JSON for its settings and names, a dataset for each array. No pickle."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any, BinaryIO, ClassVar, Self

import h5py
import numpy as np
from sklearn.utils.validation import check_is_fitted

from rtm.layers import EuclideanLayer, GaussianLayer, TopicLayer
from rtm.migrations import migrate

FORMAT_VERSION = 4
TOPIC_ATTRIBUTES = ("activation_rms_", "resting_activation_", "_frequencies", "_metric")
"""What topics depend on besides the layers."""
LAYERS = {kind.__name__: kind for kind in (TopicLayer, EuclideanLayer)}
NAMES = ("classes_", "feature_names_in_")
"""Attributes that may hold any strings, which JSON can escape and HDF5 cannot."""

type Location = str | PathLike[str] | BinaryIO | h5py.Group


class StorageMixin:
    """`save` and `load` for an estimator with `layers_`."""

    layers_: list[TopicLayer]
    _stored_attributes: ClassVar[tuple[str, ...]] = ()
    _stored_tables: ClassVar[dict[str, type]] = {}
    """The attributes that are named tuples of arrays"""

    def save(self, target: Location) -> None:
        """Write the model to a new HDF5 file, or into an empty group of an open one."""
        check_is_fitted(self)
        parameters = self.get_params()  # type: ignore[attr-defined]
        if isinstance(parameters["random_state"], np.random.RandomState):
            parameters["random_state"] = None
        names = {name: getattr(self, name) for name in NAMES if hasattr(self, name)}
        with _open(target, "w") as group:
            group.attrs.update(estimator=type(self).__name__, format_version=FORMAT_VERSION)
            group.attrs.update(parameters=_to_json(parameters), names=_to_json(names))
            for name in (*self._stored_attributes, *TOPIC_ATTRIBUTES):
                if name in vars(self):
                    group[name] = vars(self)[name]
            for name in self._stored_tables:
                group.create_group(name).update(getattr(self, name)._asdict())
            for modality, layer in enumerate(self.layers_):
                stored = group.create_group(f"layers/{modality}")
                stored.attrs["kind"] = type(layer).__name__
                stored.update(layer._asdict())

    @classmethod
    def load(cls, source: Location) -> Self:
        """Read a model that `save` wrote to a file or group."""
        with _open(source, "r") as group:
            where = f"{group.file.filename}:{group.name}"
            if group.attrs.get("estimator") != cls.__name__:
                raise ValueError(f"{where} does not hold a saved {cls.__name__}.")
            if (version := group.attrs["format_version"]) > FORMAT_VERSION:
                raise ValueError(f"{where} has format version {version}, newer than {FORMAT_VERSION}: upgrade rtm.")
            parameters = json.loads(group.attrs["parameters"])
            model = cls(**{name: tuple(v) if isinstance(v, list) else v for name, v in parameters.items()})
            names = {name: np.array(values) for name, values in json.loads(group.attrs["names"]).items()}
            layers = []
            for modality in range(len(group["layers"])):
                stored, is_dense = group[f"layers/{modality}"], modality in parameters.get("dense_modalities", ())
                kind = GaussianLayer if is_dense else LAYERS[stored.attrs.get("kind", TopicLayer.__name__)]
                layers.append(kind(**_read(stored)))
            fitted = migrate({name: _read(group[name]) for name in group if name != "layers"}, version, layers)
        vars(model).update(
            {name: fitted[name] for name in fitted.keys() & {*cls._stored_attributes, *TOPIC_ATTRIBUTES}}
        )
        vars(model).update({name: table(**fitted[name]) for name, table in cls._stored_tables.items()})
        vars(model).update(names, layers_=layers, n_features_in_=sum(len(layer.weights) for layer in layers))
        return model


@contextmanager
def _open(location: Location, mode: str) -> Iterator[h5py.Group]:
    if isinstance(location, h5py.Group):
        yield location
    else:
        with h5py.File(location, mode) as file:
            yield file


def _read(node: h5py.Group | h5py.Dataset) -> Any:
    if isinstance(node, h5py.Group):
        return {name: _read(part) for name, part in node.items()}
    return node[()] if node.shape else node[()].item()


def _to_json(values: dict[str, Any]) -> str:
    return json.dumps(values, sort_keys=True, default=lambda value: np.asarray(value).tolist())
