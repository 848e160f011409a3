"""The three networks as `transformers` runs them, in float32 on one thread. Each gives a function of one input."""

import numpy as np
import torch
import transformers

torch.set_num_threads(1)  # more would add to the CPU time


def _pixels(frames):
    pixels = (np.asarray(frames) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return torch.tensor(pixels, dtype=torch.float32).permute(0, 3, 1, 2)


def _unit(values):
    return torch.nn.functional.normalize(values, dim=-1).numpy()


def image_network(name):
    model = transformers.AutoModel.from_pretrained(name)
    return torch.inference_mode()(lambda frames: _unit(model(_pixels(frames)).pooler_output))


def video_and_text_networks(name):
    model, tokenizer = transformers.AutoModel.from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)

    @torch.inference_mode()
    def embed_frames(frames):
        return _unit(model.get_video_features(_pixels(frames)[None]).pooler_output[0])

    @torch.inference_mode()
    def embed_texts(texts):
        return _unit(model.get_text_features(**tokenizer(texts, padding=True, return_tensors="pt")).pooler_output)

    return embed_frames, embed_texts


def sound_network(name, layers):
    """The states of a sound after that many layers. `transformers` pads every sound to 30 seconds."""
    encoder = transformers.AutoModel.from_pretrained(name).encoder
    del encoder.layers[layers:]
    encoder.layer_norm = torch.nn.Identity()
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)

    @torch.inference_mode()
    def embed(samples):
        bands = extractor(samples, sampling_rate=16_000, return_tensors="pt").input_features
        return encoder(bands).last_hidden_state[0, : len(samples) // 320].numpy()

    return embed
