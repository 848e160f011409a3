import numpy as np
import pytest

from pipeline.modalities.pretrained.network import Graph, export_graph
from pipeline.workflows import demo


@pytest.fixture(scope="session")
def extra():
    pytest.importorskip("onnxruntime", reason='needs: pip install ".[pretrained]"')


@pytest.fixture(scope="session")
def pytorch(extra):
    pytest.importorskip("transformers", reason='needs: pip install ".[convert]"')


@pytest.fixture
def save_network(pytorch, monkeypatch, tmp_path):
    """Saves a tiny network of random weights, as `transformers` would a trained one."""
    import torch
    import transformers

    torch.set_num_threads(1)
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr(Graph, "_export", lambda graph: export_graph(graph, graph.file))  # PyTorch is loaded here
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 70, "patch_size": 14}
    configs = {
        "Dinov2Model": transformers.Dinov2Config(**sizes),
        "ViTForImageClassification": transformers.ViTConfig(intermediate_size=64, **sizes),
        "ResNetModel": transformers.ResNetConfig(embedding_size=8, hidden_sizes=[32], depths=[1]),
        "BertModel": transformers.BertConfig(vocab_size=10, intermediate_size=64, **sizes),
    }

    def save(folder, architecture="Dinov2Model", *, seed=0):
        torch.manual_seed(seed)
        model = getattr(transformers, architecture)(configs[architecture])
        for parameter in model.parameters():  # gains start at 1 and biases at 0, which would hide their misuse
            parameter.data += 0.1 * torch.randn_like(parameter)
        model.save_pretrained(folder)
        return folder

    return save


@pytest.fixture
def tiny(save_network, tmp_path):
    return save_network(tmp_path / "weights")


@pytest.fixture(scope="session")
def frames():
    """Four unlike frames of 168 × 224."""
    firsts = (next(demo.draw_frames(look=kind, motion=kind, seed=kind)) for kind in range(4))
    return np.stack([frame[36:204, 48:272] for frame in firsts])
