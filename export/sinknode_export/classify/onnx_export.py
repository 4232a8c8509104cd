"""A classifier as one ONNX graph, from `features` to `label` and `confidence`."""

import json
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper

from sinknode.types import Float64Array
from sinknode_export.classify.gate import EPSILON
from sinknode_export.classify.model_selection import Classifier, GatedClassifier, TreeEnsemble

# skl2onnx imports a module that scikit-learn has deprecated, with a warning that users cannot act on.
with warnings.catch_warnings(action="ignore", category=UserWarning):
    from skl2onnx import to_onnx

OPSETS = {"": 18, "ai.onnx.ml": 3}
IR_VERSION = 9


def export_classifier(
    classifier: Classifier, features: Sequence[str], label: str, fill_values: Float64Array
) -> bytes:
    """Return a serialized ONNX model that replaces NaN by `fill_values`. Its metadata names the columns."""
    graph = _GraphBuilder()
    rows = graph.add_node("Where", graph.add_node("IsNaN", "features"), fill_values, "features")
    if isinstance(classifier, TreeEnsemble):
        results = graph.add_trees(classifier, rows)
    else:
        is_old = graph.add_gate(classifier, rows)
        pairs = zip(
            graph.add_trees(classifier.forest, rows), graph.add_trees(classifier.transfer, rows), strict=True
        )
        results = [graph.add_node("Where", is_old, *pair) for pair in pairs]

    outputs = {"label": TensorProto.STRING, "confidence": TensorProto.FLOAT}
    graph.nodes += [
        helper.make_node("Identity", [result], [name]) for result, name in zip(results, outputs, strict=True)
    ]
    model = helper.make_model(
        helper.make_graph(
            graph.nodes,
            "classifier",
            [helper.make_tensor_value_info("features", TensorProto.FLOAT, [None, len(features)])],
            [
                helper.make_tensor_value_info(name, element_type, [None])
                for name, element_type in outputs.items()
            ],
            graph.constants,
        ),
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        ir_version=IR_VERSION,
    )
    helper.set_model_props(model, {"features": json.dumps(list(features)), "label": label})
    return bytes(model.SerializeToString())


class _GraphBuilder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def add_node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Append a node and return its output name. Each input is an output name or a constant array."""
        names = [
            value if isinstance(value, str) else self._add_constant(np.asarray(value)) for value in inputs
        ]
        self.nodes.append(helper.make_node(operator, names, [f"value{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def add_trees(self, trees: TreeEnsemble, rows: str) -> list[str]:
        sample = np.zeros((1, len(trees.columns)), np.float32)
        converted = to_onnx(trees.model, sample, options={"zipmap": False}, target_opset=OPSETS).graph
        part = compose.add_prefix_graph(converted, f"part{len(self.nodes)}_")
        selected = self.add_node("Gather", rows, trees.columns, axis=1)
        self.nodes += [
            helper.make_node("Identity", [selected], [part.input[0].name]),
            *map(_strip_defaults, part.node),
        ]
        used = {name for node in part.node for name in node.input}
        self.constants += [constant for constant in part.initializer if constant.name in used]
        label, probabilities = (output.name for output in part.output)
        return [label, self.add_node("ReduceMax", probabilities, [1], keepdims=0)]

    def add_gate(self, classifier: GatedClassifier, rows: str) -> str:
        """Append the nodes that compute `JensenShannonGate.is_old`, and return their output name."""
        gate, node = classifier.gate, self.add_node
        selected = node("Gather", rows, classifier.forest.columns, axis=1)
        scaled = node("Div", node("Sub", node("Asinh", selected), gate.center), gate.scale)
        weights = node("Add", node("Sigmoid", scaled), EPSILON)
        distributions = node("Div", weights, node("ReduceSum", weights, [1]))

        def add_divergence(mean: Float64Array) -> str:
            midpoint = node("Mean", distributions, mean)
            terms = [
                node("Mul", side, node("Log", node("Div", side, midpoint))) for side in (distributions, mean)
            ]
            return node("ReduceSum", node("Add", *terms), [1], keepdims=0)

        limit = add_divergence(gate.new_mean) if classifier.threshold is None else classifier.threshold
        return node("Less", add_divergence(gate.old_mean), limit)

    def _add_constant(self, array: Any) -> str:
        typed = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(typed, f"constant{len(self.constants)}"))
        return str(self.constants[-1].name)


def _strip_defaults(node: onnx.NodeProto) -> onnx.NodeProto:
    """Remove two optional attributes that hold only defaults and make up a tenth of a forest's size."""
    for attribute in list(node.attribute):
        if attribute.name in ("nodes_hitrates", "nodes_missing_value_tracks_true"):
            node.attribute.remove(attribute)
    return node
