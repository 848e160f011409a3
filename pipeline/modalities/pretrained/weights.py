"""From a name on the Hugging Face hub, or a folder, to checked files on this machine."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.errors import DamagedCacheError, PipelineError
from pipeline.storage.archive import read_value, write_value
from pipeline.storage.files import digest_of, key_of, signature_of
from pipeline.storage.lookup import exists, is_file, is_folder
from pipeline.storage.text import say

CONFIG, PREPROCESSING, TENSORS = FILES = "config.json", "preprocessor_config.json", "model.safetensors"
TOKENIZER, GENERATION = "tokenizer.json", "generation_config.json"
say_once = cache(say)  # each task of a chain comes the same way


class Release(NamedTuple):
    commit: str
    megabytes: int


RELEASES = {
    "facebook/dinov2-small": Release("ed25f3a31f01632728cabb09d1542f84ab7b0056", 88),
    "microsoft/xclip-base-patch32": Release("a2e27a78a2b5d802e894b8a1ef14f3a8ce490963", 789),
    "onnx-community/pyannote-segmentation-3.0": Release("733a93b6473d019a773298e08cefa686894b1854", 6),
    "openai/whisper-base": Release("e37978b90ca9030d5170a5c07aadb050351a65bb", 291),
}


@dataclass(frozen=True)
class Weights:
    name: str  # on the hub, or an absolute path
    folder: Path
    advice: str  # on choosing others
    revision: str | None = None  # the hub's commit

    @cached_property
    def digest(self) -> str:
        return key_of([_digest_of(self.folder / name) for name in FILES if exists(self.folder / name)])

    @cached_property
    def network_digest(self) -> str:
        """Of what determines the graph. A folder may lack the preprocessing."""
        return key_of([_digest_of(self.folder / name) for name in (CONFIG, TENSORS)])

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.json(CONFIG)

    @cached_property
    def preprocessing(self) -> dict[str, Any]:
        return self.json(PREPROCESSING) if exists(self.folder / PREPROCESSING) else {}

    def unusable(self, cause: object) -> PipelineError:
        return PipelineError(f"{self.name}: {first_line(cause)}; {self.advice}")

    def json(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / name).read_bytes()))
        except ValueError, TypeError:
            raise PipelineError(f"{self.folder / name} is not a JSON object; download the weights again") from None


def require(*modules: str, who: str = "a pretrained modality", extra: str = "pretrained") -> None:
    """Looks without importing, which takes seconds for some of them."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise PipelineError(f'{who} needs {", ".join(missing)}; install the extra with: pip install ".[{extra}]"')


def assets_folder() -> Path:
    """For what is made from weights. It lies beside them, so that every work folder shares it."""
    from huggingface_hub.constants import HF_ASSETS_CACHE

    return Path(HF_ASSETS_CACHE, "video-rtm")


def find_weights(name: str, revision: str | None, files: Sequence[str], advice: str) -> Weights:
    """Uses the network only for what the hub's cache lacks."""
    require("huggingface_hub", "onnxruntime", "tokenizers")
    if name.startswith((".", "~")) or Path(name).is_absolute() or Path(name).is_dir():
        return _in_folder(Path(name).expanduser().resolve(), files, advice)
    revision = revision or (RELEASES[name].commit if name in RELEASES else None)
    for file in files:
        folder = _fetch(name, file, revision, files, advice).parents[file.count("/")]
        revision = folder.name
    return Weights(name, folder, advice, revision)


def first_line(cause: object) -> str:
    return str(cause).strip().partition("\n")[0].rstrip(".")


def _in_folder(folder: Path, files: Sequence[str], advice: str) -> Weights:
    if not is_folder(folder):
        raise PipelineError(f"{folder}: no such folder of weights; put them there, or link to them from there")
    weights = Weights(str(folder), folder, advice)
    for file in files:
        if file != PREPROCESSING and not is_file(folder / file):
            raise weights.unusable(f"it has no {file}")
    return weights


def _fetch(name: str, file: str, revision: str | None, files: Sequence[str], advice: str) -> Path:
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError, RemoteEntryNotFoundError

    # People set years for "no limit", and the HTTP library overflows beyond 24 days.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 24 * 3600)
    size = f" ({RELEASES[name].megabytes} MB in all)" if name in RELEASES else ""
    try:
        if isinstance(cached := try_to_load_from_cache(name, file, revision=revision), str):
            return Path(cached)
        say_once(f"Downloading {file} of {name}{size}")
        return Path(hf_hub_download(name, file, revision=revision))
    except HFValidationError:
        raise PipelineError(f"{name} is neither a folder nor a name on the hub; {advice}") from None
    except RemoteEntryNotFoundError:
        raise PipelineError(f"{name}: it has no {file}; {advice}") from None
    except Exception as error:  # the hub's client passes on the errors of whichever HTTP library it uses
        pin = f" --revision {revision}" if revision else ""
        raise PipelineError(
            f"{name}{size} is not on this machine and cannot be fetched ({_root_cause(error)}); put that right, "
            f"run `hf download {name} {' '.join(files)}{pin}` where it works, or give a folder as its weights"
        ) from error


def _root_cause(error: BaseException) -> str:
    """The hub's client wraps a refusal, a bad certificate or an outage in the same advice to check the connection."""
    from huggingface_hub.errors import HfHubHTTPError

    while error.__cause__ and not isinstance(error, HfHubHTTPError):  # which adds the server's own words
        error = error.__cause__
    return f"{type(error).__name__}: {' '.join(str(error).split())}".rstrip(":. ")


def _digest_of(file: Path) -> str:
    """Remembered until the file changes, since every run asks and hashing the tensors takes a second."""
    record = assets_folder() / f"digest-{key_of(str(file), signature_of(file.stat()))}.npz"
    with suppress(DamagedCacheError):
        return read_value(record)
    digest = digest_of(file)
    if file.name == TENSORS:
        with suppress(PipelineError):
            write_value(record, digest)
    return digest
