"""Replaces chains of Slice, Split and Concat on the channel axis by fewer Gather and Concat nodes.

onnxruntime spends more time on starting such a node than on copying a few channels.
"""

from itertools import groupby
from typing import NamedTuple

from onnx import NodeProto, numpy_helper

from sinknode_export.graph.dataflow import Dataflow, GraphBuilder

# Relative costs in onnxruntime, measured on tensors of 15 and 200 series.
_NODE_COST, _CONCAT_INPUT_COST, _CHANNEL_COST = 20, 5, 1


class Channel(NamedTuple):
    source: str
    """A tensor that is computed, rather than selected from others."""
    position: int


type Selection = tuple[Channel, ...]


def merge_channel_selections(flow: Dataflow, output_names: list[str]) -> Dataflow:
    return _SelectionMerger(flow).build_dataflow(output_names)


class _SelectionMerger:
    def __init__(self, flow: Dataflow) -> None:
        self._flow = flow
        self._builder = GraphBuilder("select_", flow.constants)
        self._selections: dict[str, Selection] = {}
        self._built_names: dict[Selection, str] = {}

    def build_dataflow(self, output_names: list[str]) -> Dataflow:
        for node in self._flow.nodes:
            if selections := self._trace_node(node):
                self._selections.update(zip(node.output, selections, strict=True))
                continue
            inputs = [
                self._build_tensor(self._selections[name]) if name in self._selections else name
                for name in node.input
            ]
            self._builder.copy_node(node, inputs, node.output)
        for name in filter(self._selections.__contains__, output_names):
            node_count, built_name = len(self._builder.nodes), self._build_tensor(self._selections[name])
            if len(self._builder.nodes) == node_count:
                self._builder.add_node("Identity", built_name, output=name)
            else:
                self._builder.nodes[-1].output[0] = self._built_names[self._selections[name]] = name
        return self._flow._replace(nodes=self._builder.nodes)

    def _get_selection(self, name: str) -> Selection:
        positions = range(self._flow.get_channel_count(name))
        return self._selections.get(name) or tuple(Channel(name, position) for position in positions)

    def _trace_node(self, node: NodeProto) -> list[Selection]:
        """Return the channels of each output, or nothing if `node` does more than select channels."""
        counts = [self._flow.get_channel_count(name) for name in node.output]
        axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 0)
        if node.op_type not in ("Concat", "Split", "Slice") or axis or not all(counts):
            return []
        if node.op_type == "Concat":
            return [tuple(channel for name in node.input for channel in self._get_selection(name))]
        channels = self._get_selection(node.input[0])
        if node.op_type == "Split":
            return [channels[sum(counts[:index]) :][:count] for index, count in enumerate(counts)]
        start, end, axis, *step = (
            numpy_helper.to_array(self._flow.constants[name]).item() for name in node.input[1:]
        )
        return [] if axis else [channels[slice(start, end, *step)]]

    def _is_built(self, selection: Selection) -> bool:
        return selection in self._built_names or selection == self._get_selection(selection[0].source)

    def _build_tensor(self, selection: Selection) -> str:
        """Return the name of a tensor with the channels `selection`, after adding any nodes that it needs."""
        if self._is_built(selection):
            return self._built_names.get(selection, selection[0].source)
        runs = [tuple(run) for _, run in groupby(selection, key=lambda channel: channel.source)]
        sources = list(dict.fromkeys(channel.source for channel in selection))
        pool = tuple(channel for source in sources for channel in self._get_selection(source))
        cost_by_runs = sum(_CONCAT_INPUT_COST + _NODE_COST * (not self._is_built(run)) for run in runs)
        cost_by_pool = _NODE_COST + _CONCAT_INPUT_COST * len(sources) + _CHANNEL_COST * len(pool)
        if len(runs) == 1 or cost_by_pool < cost_by_runs:
            positions = self._builder.add_integers(*map(pool.index, selection))
            name = self._builder.add_node("Gather", self._build_tensor(pool), positions)
        else:
            name = self._builder.add_node("Concat", *map(self._build_tensor, runs), axis=0)
        self._flow.types[name] = self._flow.types[sources[0]]._replace(channel_count=len(selection))
        self._built_names[selection] = name
        return name
