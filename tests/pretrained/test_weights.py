import errno
import shutil
import subprocess
import sys

import pytest

from pipeline.errors import PipelineError
from pipeline.modalities.pretrained.image import Pretrained
from tests.support import luigi

COMMIT = "0123456789abcdef" * 2 + "01234567"


def resolve(weights, **settings):
    return Pretrained(weights=str(weights), **settings).resolved()


def test_the_settings_load_none_of_the_extra():
    script = "import sys, pipeline.settings as s; s.load_settings('pretrained'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "pipeline.modalities.pretrained.xclip" in loaded
    assert not {"huggingface_hub", "onnx", "onnxruntime", "torch", "transformers"} & set(loaded)


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(PipelineError, match=r'needs .*onnxruntime.*; .* pip install "\.\[pretrained\]"'):
        Pretrained().resolved()


def test_offline_without_the_weights_the_error_says_what_to_download(extra, evaluated, tmp_path):
    flags = evaluated.flags | {"workdir": tmp_path, "output_dir": tmp_path / "out", "config": "pretrained"}
    done = luigi("Evaluate", status=1, env={"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}, **flags)
    assert "(789 MB in all)" in (error := done.stderr.splitlines()[-1])
    assert "`hf download microsoft/xclip-base-patch32 config.json" in error
    assert "offline mode is enabled" in error.lower()
    assert done.stderr.count("Downloading") == 1


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (lambda http: http.ConnectError("certificate verify failed"), "ConnectError: certificate verify failed"),
        (lambda http: http.Response(403, headers={"X-Error-Message": "blocked by policy"}), "403 .*blocked by policy"),
        (lambda http: http.Response(200), "does not seem to be served by a Hugging Face Hub"),
        (lambda _: OSError(errno.ENOSPC, "No space left on device"), "No space left on device"),
    ],
)
def test_a_failed_download_gives_its_cause(tmp_path, monkeypatch, failure, cause):
    pytest.importorskip("huggingface_hub")
    import httpx2

    def answer(_):
        if isinstance(outcome := failure(httpx2), Exception):
            raise outcome
        return outcome

    client = httpx2.Client(transport=httpx2.MockTransport(answer))
    monkeypatch.setattr("huggingface_hub.utils._http.get_session", lambda: client)
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda _: None)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr(
        "huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", "http://127.0.0.1/{repo_id}/{revision}/{filename}"
    )
    with pytest.raises(PipelineError, match=rf"\Asomeone/tiny is not on this machine .*{cause}.*\Z"):
        resolve("someone/tiny")


def test_cached_weights_are_pinned_to_their_commit_without_a_download(tiny, tmp_path, monkeypatch):
    (tiny / "preprocessor_config.json").write_text("{}")
    repository = tmp_path / "hub" / "models--someone--tiny"
    shutil.copytree(tiny, repository / "snapshots" / COMMIT)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(COMMIT)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    pinned = resolve("someone/tiny")
    assert (pinned.revision, pinned.digest) == (COMMIT, resolve(tiny).digest)

    (repository / "refs" / "main").write_text(COMMIT[::-1])
    assert pinned.resolved() == pinned


def test_descriptors_are_keyed_by_the_weights_and_not_by_their_place(save_network, tiny, tmp_path):
    moved, other = shutil.copytree(tiny, tmp_path / "moved"), save_network(tmp_path / "other", seed=1)
    assert resolve(moved).identity() == resolve(tiny).identity()
    assert resolve(other).identity() != resolve(tiny).identity()


def test_a_relative_folder_is_recorded_in_full(tiny, monkeypatch):
    monkeypatch.chdir(tiny.parent)
    assert resolve(tiny.name).weights == str(tiny.resolve())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (shutil.rmtree, "no such folder of weights"),
        (lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"), "no model.safetensors"),
        (lambda folder: (folder / "config.json").write_text("<html>"), "config.json is not a JSON object"),
        (lambda folder: (folder / "config.json").write_text("{}"), "gives no hidden_size"),
    ],
)
def test_an_unusable_folder_is_named_with_the_cause(tiny, spoil, message):
    spoil(tiny)
    with pytest.raises(PipelineError, match=f"{tiny}.*{message}"):
        resolve(tiny)


def test_a_malformed_name_is_refused(extra):
    with pytest.raises(PipelineError, match="neither a folder nor a name on the hub"):
        resolve("not a name")
