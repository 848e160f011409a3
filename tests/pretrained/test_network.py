import numpy as np
import pytest

from pipeline.errors import PipelineError
from pipeline.media.container import open_media
from pipeline.media.decoding import decode
from pipeline.modalities.pretrained import Pretrained
from pipeline.modalities.pretrained.network import Network, choose_runtime
from pipeline.modalities.pretrained.weights import TENSORS, find_weights
from tests.videos import encode, joined, scene


def network_of(name, precision="fastest"):
    weights = find_weights(str(name), None, None)
    return Network(weights, choose_runtime(weights, precision))


def plain_embeddings(name, frames):
    import torch
    from transformers import AutoModel

    pixels = (frames / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.inference_mode():
        tokens = AutoModel.from_pretrained(name)(torch.tensor(pixels).permute(0, 3, 1, 2).float()).pooler_output
    return torch.nn.functional.normalize(tokens).numpy()


def describe(video, **settings):
    """The seconds and the descriptors."""
    emitted = [(np.zeros(0), np.zeros((0, 32)))]
    with open_media(video) as media:
        decode(media, [Pretrained(**settings).resolved().consumer(lambda *block: emitted.append(block))])
    return map(np.concatenate, zip(*emitted, strict=True))


@pytest.mark.parametrize(("precision", "tolerance"), [("fastest", 0.015), ("float32", 1e-4)])
@pytest.mark.parametrize("size", [(168, 224), (56, 28)])
def test_embeddings_are_those_of_transformers(tiny, frames, precision, tolerance, size):
    cut = frames[:, : size[0], : size[1]]
    np.testing.assert_allclose(network_of(tiny, precision).embed(cut), plain_embeddings(tiny, cut), atol=tolerance)


@pytest.mark.pretrained
def test_the_real_network_in_8_bits_agrees_with_float32(extra, frames):
    name = Pretrained().weights
    cosines = network_of(name).embed(frames) @ plain_embeddings(name, frames).T
    assert cosines.diagonal().min() > 0.97 > cosines[~np.eye(len(frames), dtype=bool)].max()


def test_bfloat16_is_used_only_where_the_processor_has_it(save_network, tmp_path, frames, monkeypatch):
    def embed(precision, *, capable):
        monkeypatch.setattr("torch.cpu.get_capabilities", lambda: {"avx512_bf16": capable})
        return network_of(folder, precision).embed(frames)

    folder = save_network(tmp_path, "ViTForImageClassification")
    exact = embed("float32", capable=True)
    np.testing.assert_array_equal(embed("fastest", capable=False), exact)
    assert 1e-5 < np.abs(embed("fastest", capable=True) - exact).max() < 0.02


def test_each_runtime_has_descriptors_of_its_own(save_network, tmp_path, monkeypatch):
    def identity(precision, *, capable):
        monkeypatch.setattr("torch.cpu.get_capabilities", lambda: {"avx512_bf16": capable})
        return Pretrained(weights=str(folder), precision=precision).resolved().identity()

    folder = save_network(tmp_path, "ViTForImageClassification")
    assert identity("fastest", capable=True) != identity("fastest", capable=False) == identity("float32", capable=True)


@pytest.mark.parametrize("architecture", ["ViTForImageClassification", "ResNetModel"])
def test_other_architectures_embed_alike_each_time_they_are_loaded(save_network, tmp_path, frames, architecture):
    folder = save_network(tmp_path, architecture)
    first, second = (network_of(folder).embed(frames) for _ in range(2))
    assert np.unique(first, axis=0).shape == (len(frames), Pretrained(weights=str(folder)).resolved().dimensions)
    np.testing.assert_array_equal(first, second)


def test_an_embedding_does_not_depend_on_the_rest_of_its_batch(tiny, frames):
    network = network_of(tiny)
    np.testing.assert_allclose(network.embed(frames)[:1], network.embed(frames[:1]), atol=1e-5)


def test_a_strip_thinner_than_a_patch_is_embedded(tiny, frames):
    assert network_of(tiny).embed(frames[:, :2]).shape == (len(frames), 32)


def test_frames_are_described_at_their_times_across_batches_and_changes_of_shape(tiny, tmp_path):
    wide, tall = (encode(tmp_path / f"{size[0]}.ts", scene(size=size)) for size in [(200, 150), (120, 200)])
    _, alone = describe(tall, weights=str(tiny), frames_per_second=8)
    times, descriptors = describe(joined(tmp_path / "both.ts", wide, tall), weights=str(tiny), frames_per_second=8)
    np.testing.assert_allclose(times - times[0], np.arange(24) / 8, atol=1e-6)
    np.testing.assert_allclose(descriptors[12:], alone, atol=1e-3)


@pytest.mark.parametrize("colour", [(0, 0, 0), (20, 40, 200)])
def test_a_blank_video_has_no_descriptors(tiny, tmp_path, colour):
    blank = encode(tmp_path / "blank.mp4", [np.full((120, 160, 3), colour, np.uint8)] * 24)
    times, _ = describe(blank, weights=str(tiny))
    assert len(times) == 0


def test_a_network_for_text_is_refused(save_network, tmp_path):
    with pytest.raises(PipelineError, match=r"does not take images; set pretrained\.weights"):
        network_of(save_network(tmp_path, "BertModel"))


def test_missing_tensors_are_refused_rather_than_drawn_at_random(tiny):
    from safetensors.numpy import load_file, save_file

    save_file({name: array for name, array in load_file(tiny / TENSORS).items() if "fc1" not in name}, tiny / TENSORS)
    with pytest.raises(PipelineError, match=r"model\.safetensors lacks .*fc1"):
        network_of(tiny)


def test_a_truncated_file_is_blamed_in_one_line(tiny):
    (tiny / TENSORS).write_bytes((tiny / TENSORS).read_bytes()[:5000])
    with pytest.raises(PipelineError, match=r"\A.*weights: it cannot be run .*\Z"):
        network_of(tiny)


def test_code_that_comes_with_the_weights_is_never_run(tiny):
    (tiny / "own.py").write_text(f"open({str(tiny / 'ran')!r}, 'w')")
    (tiny / "config.json").write_text(
        '{"model_type": "own", "hidden_size": 32, "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}'
    )
    with pytest.raises(PipelineError, match="custom code"):
        network_of(tiny)
    assert not (tiny / "ran").exists()
