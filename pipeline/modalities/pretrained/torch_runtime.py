"""Any image network that `transformers` knows, on a GPU or the processor."""

from inspect import signature

import numpy as np
import torch
import transformers

from pipeline.modalities.pretrained.weights import TENSORS, Weights


class TorchModel:
    def __init__(self, weights: Weights, *, device: str, half: bool) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        model, loading = transformers.AutoModel.from_pretrained(
            weights.folder, use_safetensors=True, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
        )
        # transformers fills in missing tensors at random. A classifier's file lacks only the pooler, which we can skip.
        if missing := sorted(name for name in loading["missing_keys"] if "pooler" not in name):
            raise weights.unusable(f"its {TENSORS} lacks {missing[0]}")
        self._has_pooler = not loading["missing_keys"]
        self._model = getattr(model, "vision_model", model).to(device)
        if self._model.main_input_name != "pixel_values":
            raise weights.unusable("it does not take images")
        resizes = "interpolate_pos_encoding" in signature(self._model.forward).parameters
        self._options = {"interpolate_pos_encoding": True} if resizes else {}
        self._device = device
        self._half = half

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        with torch.inference_mode(), torch.autocast(self._device, torch.bfloat16, enabled=self._half):
            output = self._model(pixel_values=torch.from_numpy(pixels).to(self._device), **self._options)
        pooled = output.get("pooler_output") if self._has_pooler else None
        embeddings = output.last_hidden_state[:, 0] if pooled is None else pooled
        return embeddings.flatten(1).float().cpu().numpy()
