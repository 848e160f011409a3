"""Writing an ONNX graph as one writes array code, and starting it on one thread."""

import os
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

Value = str | np.ndarray  # the name of a result, or a constant
ABSENT = ""  # an optional input that is left out
RUNTIME_DOMAIN = "com.microsoft"  # ONNX Runtime's own operators
_OPSETS = {"": 23, RUNTIME_DOMAIN: 1}
_FORMAT_VERSION = 11


class Graph:
    def __init__(self) -> None:
        self._inputs: list[ValueInfoProto] = []
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def input(self, name: str, *axes: str | int) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, axes))
        return name

    def apply(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        result = f"result{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, list(map(self._name, inputs)), [result], **attributes))
        return result

    def slice(self, value: Value, start: int, end: int, *, axis: int) -> str:
        return self.apply("Slice", value, np.array([start]), np.array([end]), np.array([axis]))

    def start(self, output: str) -> Any:
        """An ONNX Runtime session on the processor."""
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or it reports its use to its makers; read on import
        import onnxruntime

        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        model = helper.make_model(
            helper.make_graph(self._nodes, "network", self._inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            ir_version=_FORMAT_VERSION,
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # every core already has a video of its own
        return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])

    def _name(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        self._constants.append(numpy_helper.from_array(value, f"constant{len(self._constants)}"))
        return self._constants[-1].name
