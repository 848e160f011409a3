import sys
from functools import cache
from unittest.mock import Mock

import numpy as np
import pytest

from pipeline.errors import PipelineError
from pipeline.media.container import open_media
from pipeline.media.decoding import decode
from pipeline.modalities.pretrained import network
from pipeline.modalities.pretrained.base import as_pixels
from pipeline.modalities.pretrained.image import Pretrained
from pipeline.modalities.pretrained.weights import CONFIG, TENSORS
from pipeline.modalities.pretrained.whisper import Whisper, log_mel
from pipeline.modalities.pretrained.xclip import XClip
from pipeline.modalities.sound import band_powers
from tests.videos import encode, scene, tune

real = pytest.mark.pretrained


@pytest.fixture
def plain(pytorch):
    from benchmarks import plain_networks

    return plain_networks


def image_network(name, **settings):
    return Pretrained(weights=str(name), **settings).resolved().prepared("cpu")


def describe(video, modality):
    """The seconds and the descriptors."""
    modality = modality.resolved()
    emitted = [(np.zeros(0), np.zeros((0, modality.dimensions)))]
    with open_media(video) as media:
        decode(media, [modality.consumer(lambda *block: emitted.append(block))])
    return map(np.concatenate, zip(*emitted, strict=True))


@real
def test_the_image_network_agrees_with_transformers_at_any_size(plain, frames):
    ours, theirs = Pretrained().resolved(), plain.image_network(Pretrained().weights)
    for cut in (frames, frames[:, :, :112]):
        cosines = np.stack([ours.embed(frame) for frame in cut]) @ theirs(cut).T
        assert cosines.diagonal().min() > 0.96 > cosines[~np.eye(len(frames), dtype=bool)].max()
    assert ours.embed(frames[0, :2]).shape == (384,)


@real
def test_the_video_and_text_networks_agree_with_transformers(plain):
    ours, (embed_frames, embed_texts) = XClip().resolved(), plain.video_and_text_networks(XClip().weights)
    span, texts = list(scene(size=(224, 224), seconds=1))[::3], ["Stars, été!", "a dog runs along a beach"]
    assert ours.embed(span) @ embed_frames(span) > 0.98
    np.testing.assert_allclose(ours.embed_texts(texts), embed_texts(texts), atol=1e-4)
    assert ours.embed_texts(["word " * 200]).shape == (1, 512)


@real
def test_the_sound_network_and_its_spectrum_agree_with_transformers(plain):
    import transformers

    ours, samples = Whisper().resolved(), tune(sample_rate=16_000, seconds=30)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, 200, "reflect"), 400)[::160][:-1]
    extractor = transformers.AutoFeatureExtractor.from_pretrained(ours.weights)
    bands = log_mel(band_powers(frames, 80))
    np.testing.assert_allclose(bands, extractor(samples, sampling_rate=16_000).input_features, atol=1e-3)
    one, other = ours.network(bands).mean(axis=0), plain.sound_network(ours.weights, ours.layers)(samples).mean(axis=0)
    assert np.corrcoef(one, other)[0, 1] > 0.99


@real
@pytest.mark.parametrize("layers", [1, 6])
def test_a_shipped_graph_needs_no_pytorch_and_gives_its_values(plain, tmp_path, monkeypatch, layers):
    samples, expected = tune(sample_rate=16_000, seconds=30), plain.sound_network(Whisper().weights, layers)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, 200, "reflect"), 400)[::160][:-1]
    for name in (CONFIG, TENSORS):
        (tmp_path / name).symlink_to(Whisper().found.folder / name)
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setattr(network.Graph, "_export", lambda graph: network.export_graph(graph, graph.file))
    monkeypatch.setitem(sys.modules, "pipeline.modalities.pretrained.export", None)
    ours = Whisper(weights=str(tmp_path), layers=layers, precision="float32").resolved()
    np.testing.assert_allclose(ours.network(log_mel(band_powers(frames, 80))), expected(samples), atol=0.05)


def test_other_weights_name_the_extra_that_converts_them(tiny, monkeypatch):
    monkeypatch.setattr("pipeline.modalities.pretrained.weights.find_spec", lambda name: name != "torch" or None)
    with pytest.raises(PipelineError, match=r'converting .*weights needs torch; .*"\.\[convert\]"'):
        image_network(tiny)


@real
def test_each_span_has_its_times_and_a_blank_or_silent_one_has_nothing(extra, tmp_path):
    blank, sound = np.zeros((240, 320, 3), np.uint8), np.r_[tune(seconds=1), np.zeros(2 * 22_050, np.float32)]
    video = encode(tmp_path / "a.mp4", [*scene(0, seconds=1), *[blank] * 24, *scene(3, seconds=1)], sound)
    times, descriptors = describe(video, XClip(span_seconds=1))
    assert len(np.unique(descriptors, axis=0)) == len(np.unique(descriptors[[0, -1]], axis=0)) == 2
    assert not np.any((times > 1.05) & (times < 1.95))
    np.testing.assert_allclose(next(describe(video, Whisper()))[:2], [0.25, 0.75], atol=0.1)
    assert next(describe(video, Whisper())).max() < 1.5


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["ViTForImageClassification", "ResNetModel"])
def test_other_image_networks_in_float32_are_those_of_transformers(save_network, tmp_path, frames, architecture):
    import torch
    import transformers

    folder = save_network(tmp_path / "weights", architecture)
    model, pixels = transformers.AutoModel.from_pretrained(folder), torch.tensor(as_pixels(frames[:1], {}))
    if architecture == "ResNetModel":
        expected = model(pixels).pooler_output.detach().numpy().ravel()
    else:
        expected = model(pixels, interpolate_pos_encoding=True).last_hidden_state[0, 0].detach().numpy()
    found = image_network(folder, precision="float32").embed(frames[0])
    np.testing.assert_allclose(found, expected / np.linalg.norm(expected), atol=1e-4)


def test_levels_follow_the_preprocessing_file():
    white = np.full((1, 2, 2, 3), 255, np.uint8)
    assert as_pixels(white, {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}) == pytest.approx(2)
    assert as_pixels(white, {"do_normalize": False}) == pytest.approx(1)
    assert as_pixels(white, {"do_normalize": False, "do_rescale": False}) == pytest.approx(255)


def test_networks_of_the_wrong_kind_are_refused(save_network, tiny, tmp_path):
    with pytest.raises(PipelineError, match=r"does not take images; set pretrained\.weights"):
        image_network(save_network(tmp_path / "text", "BertModel"))
    with pytest.raises(PipelineError, match=r"gives no d_model; set whisper\.weights"):
        Whisper(weights=str(tiny)).resolved()


def test_missing_tensors_are_refused_rather_than_drawn_at_random(tiny):
    from safetensors.numpy import load_file, save_file

    save_file({name: array for name, array in load_file(tiny / TENSORS).items() if "fc1" not in name}, tiny / TENSORS)
    with pytest.raises(PipelineError, match=r"model\.safetensors lacks .*fc1"):
        image_network(tiny)


def test_a_truncated_file_is_blamed_in_one_line(tiny):
    (tiny / TENSORS).write_bytes((tiny / TENSORS).read_bytes()[:5000])
    with pytest.raises(PipelineError, match=r"\A.*weights: it cannot be run .*\Z"):
        image_network(tiny)


def test_code_that_comes_with_the_weights_is_never_run(tiny):
    (tiny / "own.py").write_text(f"open({str(tiny / 'ran')!r}, 'w')")
    (tiny / "config.json").write_text(
        '{"model_type": "own", "hidden_size": 32, "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}'
    )
    with pytest.raises(PipelineError, match="custom code"):
        image_network(tiny)
    assert not (tiny / "ran").exists()


def test_a_gpu_is_told_to_keep_to_float32(monkeypatch):
    runtime = Mock()
    monkeypatch.setattr(network, "import_runtime", lambda: runtime)
    network.start_session("graph.onnx", "CUDAExecutionProvider")
    assert runtime.InferenceSession.call_args.kwargs["providers"] == [("CUDAExecutionProvider", {"use_tf32": "0"})]


class TestDevice:
    """With sessions that stand in for ONNX Runtime's, and answer 1 from the GPU and 0 from the processor."""

    @pytest.fixture
    def start(self, tiny, monkeypatch):
        class Session:
            def __init__(self, _, provider="CPUExecutionProvider"):
                self.is_gpu, self.get_providers = provider.startswith("CUDA"), lambda: [provider]

            def run(self, _, inputs):
                if self.is_gpu and inputs["input"] == "too large":
                    raise RuntimeError("out of memory\nand a long story")
                return [np.array(self.is_gpu, float)]

        monkeypatch.setattr(network, "start_session", Session)
        monkeypatch.setattr(network, "_why_no_gpu", str)
        monkeypatch.setattr(network.Graph, "exported", lambda graph: graph.file)
        graph = Pretrained().graph_of(Pretrained(weights=str(tiny)).found)

        def start(device):
            """As if in a new process."""
            monkeypatch.setattr(network, "_claim_gpu", cache(claim))
            return network.Network(graph, device), network._claim_gpu

        claim = network._claim_gpu.__wrapped__
        return start

    def test_one_process_gets_the_gpu_unless_all_are_told_to_use_it(self, start):
        processes = [start(device) for device in ("cpu", "auto", "auto", "cuda")]
        assert [run("batch") for run, _ in processes] == [0, 1, 0, 1]

    def test_a_gpu_that_fails_its_trial_gives_way_with_the_reason(self, start, capsys):
        run, _ = start("auto")
        assert [run("too large"), run("batch")] == [0, 0]
        assert "Using the CPU: the GPU cannot run" in (said := capsys.readouterr().err)
        assert said.endswith("(out of memory)\n")

    def test_a_gpu_that_was_asked_for_is_not_blamed_on_the_weights(self, start):
        with pytest.raises(PipelineError, match=r'out of memory\); free the GPU, or set device = "cpu"$'):
            start("cuda")[0]("too large")
