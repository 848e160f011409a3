"""From a name on the Hugging Face hub, or a folder, to checked files on this machine."""

import json
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pipeline.errors import PipelineError
from pipeline.storage.files import digest_of, key_of
from pipeline.storage.text import say

CONFIG, PREPROCESSING, TENSORS = FILES = "config.json", "preprocessor_config.json", "model.safetensors"
_IMAGENET_LEVELS = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_DINOV2_TENSORS = ("encoder.layer.0.attention.attention.query.bias", "encoder.layer.0.mlp.fc1.weight")
_ANOTHER_MODEL = "set pretrained.weights to an image model in the transformers format, such as facebook/dinov2-small"


@dataclass(frozen=True)
class Weights:
    name: str  # on the hub, or an absolute path
    folder: Path
    revision: str | None = None  # the hub's commit

    @cached_property
    def digest(self) -> str:
        return key_of([digest_of(self.folder / name) for name in FILES if (self.folder / name).exists()])

    @cached_property
    def config(self) -> dict[str, Any]:
        """The image network's, where the model has one for text too."""
        config = self._read_json(CONFIG)
        return config.get("vision_config", config)

    @cached_property
    def preprocessing(self) -> dict[str, Any]:
        return _IMAGENET_LEVELS | (self._read_json(PREPROCESSING) if (self.folder / PREPROCESSING).exists() else {})

    @property
    def dimensions(self) -> int:
        if sizes := self.config.get("hidden_sizes"):
            return sizes[-1]
        if "hidden_size" not in self.config:
            raise self.unusable(f"its {CONFIG} gives no hidden_size")
        return self.config["hidden_size"]

    def is_plain_dinov2(self) -> bool:
        """Whether these are a bare DINOv2 of the usual design, in a type that NumPy reads."""
        from safetensors import safe_open

        if (self.config.get("model_type"), self.config.get("hidden_act")) != ("dinov2", "gelu"):
            return False
        with safe_open(self.folder / TENSORS, "numpy") as file:
            has_tensors = set(_DINOV2_TENSORS) <= set(file.keys())
            return has_tensors and file.get_slice(_DINOV2_TENSORS[0]).get_dtype() in ("F32", "F16")

    def unusable(self, cause: object) -> PipelineError:
        return PipelineError(f"{self.name}: {_first_line(cause)}; {_ANOTHER_MODEL}")

    def _read_json(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / name).read_bytes()))
        except (ValueError, TypeError):
            raise PipelineError(f"{self.folder / name} is not a JSON object; download the weights again") from None


def require(*modules: str) -> None:
    """Looks without importing, which takes seconds for some of them."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise PipelineError(
            f'the pretrained modality needs {", ".join(missing)}; install the extra with: pip install ".[pretrained]"'
        )


def find_weights(name: str, revision: str | None, digest: str | None) -> Weights:
    """Uses the network only for what the hub's cache lacks. Given a digest, refuses any other weights."""
    require("huggingface_hub", "safetensors", "onnx", "onnxruntime")
    is_path = name.startswith((".", "~")) or Path(name).is_absolute() or Path(name).is_dir()
    weights = _in_folder(Path(name).expanduser().resolve()) if is_path else _on_hub(name, revision)
    if digest and digest != weights.digest:
        raise PipelineError(
            f"{weights.folder} holds other weights (digest {weights.digest}) than the model or the settings name "
            f"({digest}); put those back, or train again with these"
        )
    return weights


def _in_folder(folder: Path) -> Weights:
    if not folder.is_dir():
        raise PipelineError(f"{folder}: no such folder of weights; put them there, or link to them from there")
    weights = Weights(str(folder), folder)
    for file in CONFIG, TENSORS:
        if not (folder / file).is_file():
            raise weights.unusable(f"it has no {file}")
    return weights


def _on_hub(name: str, revision: str | None) -> Weights:
    folder = _fetch(name, CONFIG, revision).parent
    commit = folder.name
    for file in PREPROCESSING, TENSORS:
        _fetch(name, file, commit)
    return Weights(name, folder, commit)


def _fetch(name: str, file: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError, RemoteEntryNotFoundError

    try:
        if isinstance(cached := try_to_load_from_cache(name, file, revision=revision), str):
            return Path(cached)
        say(f"Downloading {file} of {name}")
        return Path(hf_hub_download(name, file, revision=revision))
    except HFValidationError:
        raise PipelineError(f"{name} is neither a folder nor a name on the hub; {_ANOTHER_MODEL}") from None
    except RemoteEntryNotFoundError:
        raise PipelineError(f"{name}: it has no {file}; {_ANOTHER_MODEL}") from None
    except Exception as error:  # the hub's client passes on the errors of whichever HTTP library it uses
        pin = f" --revision {revision}" if revision else ""
        raise PipelineError(
            f"{name}: {file} is not on this machine and cannot be fetched ({type(error).__name__}); check the name, "
            f"run `hf download {name} {' '.join(FILES)}{pin}` when online, or set pretrained.weights to a folder"
        ) from None


def _first_line(cause: object) -> str:
    return str(cause).strip().partition("\n")[0].rstrip(".")
