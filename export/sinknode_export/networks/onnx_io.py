"""Exports the model as one stateful ONNX graph, and reads and replaces the weights of such a graph."""

import logging
import warnings
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from onnxscript import optimizer

from sinknode.errors import InputError
from sinknode.models.runtime import NEXT_STATE_PREFIX, STATE_PREFIX
from sinknode.pipeline.peer_fit import EXPERT_HORIZONS_SLOTS
from sinknode_export.graph.staging import Ports, schedule_slots
from sinknode_export.networks.context import SlotInputs
from sinknode_export.networks.slot_graph import OUTPUT_NAMES, SITE_INPUT_NAMES, SlotGraph
from sinknode_export.networks.slot_model import SlotModel
from sinknode_export.networks.tensors import OPEN_SLOT_COUNT, Attributes, State, create_state

_WEIGHT_PREFIX = "model."
_RECURRENCES = (State._fields[:-2], ("window",), ("detector",))
"""The cleaner and the statistics depend on each other. Neither reads the window or the detector's state."""


def export_model(model: SlotModel) -> bytes:
    """Return a graph that runs `model` over any number of slots."""
    step = _export_step(model)
    recurrences = [
        {STATE_PREFIX + name: NEXT_STATE_PREFIX + name for name in group} for group in _RECURRENCES
    ]
    graph = schedule_slots(step.graph, Ports(recurrences, SlotInputs._fields, OUTPUT_NAMES, "estimates"))
    exported = helper.make_model(graph, opset_imports=step.opset_import, ir_version=step.ir_version)
    onnx.checker.check_model(exported)
    return bytes(exported.SerializeToString())


def load_weights(graph: bytes) -> SlotModel:
    """Return the model in `graph`, whose initializers keep the names of the torch parameters."""
    model = SlotModel()
    stored = {
        tensor.name: numpy_helper.to_array(tensor)
        for tensor in _list_initializers(onnx.load_from_string(graph))
    }
    try:
        model.load_state_dict(
            {name: torch.tensor(stored[_WEIGHT_PREFIX + name]) for name in model.state_dict()}
        )
    except (KeyError, RuntimeError) as error:
        raise InputError(
            f"the pipeline graph does not hold the weights of this release's model: {error}"
        ) from error
    return model


def replace_weights(graph: bytes, model: SlotModel) -> bytes:
    """Return `graph`, an earlier export, with the weights of `model`. A new export would take far longer."""
    exported, weights = onnx.load_from_string(graph), model.state_dict(prefix=_WEIGHT_PREFIX)
    tensors = {tensor.name: tensor for tensor in _list_initializers(exported)}
    for name, weight in weights.items():
        tensors[name].CopyFrom(numpy_helper.from_array(weight.numpy(force=True), name))
    return bytes(exported.SerializeToString())


def _list_initializers(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    bodies = [
        attribute.g for node in model.graph.node for attribute in node.attribute if attribute.name == "body"
    ]
    return [tensor for graph in (model.graph, *bodies) for tensor in graph.initializer]


def _export_step(model: SlotModel) -> onnx.ModelProto:
    """Return the graph of one slot, with the inputs and outputs of `SlotGraph`."""
    row_count, column_count, node_count, expert_count = 5, 7, 11, len(EXPERT_HORIZONS_SLOTS)
    series_count, matrices = row_count * column_count, (row_count, column_count, column_count)
    rows = columns = nodes = torch.export.Dim.DYNAMIC
    by_series, by_matrix = {1: torch.export.Dim.DYNAMIC}, {0: rows, 1: columns, 2: columns}
    site = [
        (torch.zeros(len(Attributes._fields), series_count), by_series),
        (torch.zeros(1, series_count, node_count).bool(), {1: torch.export.Dim.DYNAMIC, 2: nodes}),
        (torch.zeros(expert_count, *matrices).half(), {1: rows, 2: columns, 3: columns}),
        *[(torch.zeros(matrices).half(), by_matrix) for _ in range(3)],
        (torch.zeros(expert_count + 1, series_count).half(), by_series),
    ]
    slot = [torch.zeros(OPEN_SLOT_COUNT, series_count) for _ in SlotInputs._fields]
    inputs = (
        list(create_state(series_count)),
        [slot[0].double(), *slot[1:]],
        [tensor for tensor, _ in site],
    )
    state_names = [STATE_PREFIX + name for name in State._fields]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            SlotGraph(model).eval(),
            inputs,
            dynamic_shapes=(
                [by_series] * len(state_names),
                [by_series] * len(slot),
                [axes for _, axes in site],
            ),
            input_names=[*state_names, *SlotInputs._fields, *SITE_INPUT_NAMES],
            output_names=[*(NEXT_STATE_PREFIX + name for name in State._fields), *OUTPUT_NAMES],
            optimize=False,
            verbose=False,
        )
    assert program is not None
    weight_names = set(model.state_dict(prefix=_WEIGHT_PREFIX))

    def should_fold(node: Any) -> bool | None:
        """Weights stay whole and named. onnxruntime folds them when it loads the graph."""
        return (
            False if any(value is not None and value.name in weight_names for value in node.inputs) else None
        )

    optimizer.optimize_ir(program.model, should_fold=should_fold)
    return program.model_proto
