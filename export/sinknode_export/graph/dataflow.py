"""Reads the dependencies of an ONNX graph, and builds another graph from its nodes."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

type NodeSet = set[int]
"""Indices into `Dataflow.nodes`."""


class TensorType(NamedTuple):
    element_type: int
    channel_count: int
    """The first dimension of a (channels, series) tensor, and 0 for a tensor of any other shape."""


class Dataflow(NamedTuple):
    nodes: list[NodeProto]
    """In topological order."""
    constants: dict[str, TensorProto]
    types: dict[str, TensorType]

    @staticmethod
    def from_graph(graph: GraphProto) -> Dataflow:
        types = {}
        for port in (*graph.value_info, *graph.input, *graph.output):
            shape = [dimension.dim_value for dimension in port.type.tensor_type.shape.dim]
            channel_count = shape[0] if len(shape) == 2 and not shape[1] else 0
            types[port.name] = TensorType(port.type.tensor_type.elem_type, channel_count)
        return Dataflow(list(graph.node), {tensor.name: tensor for tensor in graph.initializer}, types)

    def get_channel_count(self, name: str) -> int:
        return self.types[name].channel_count if name in self.types else 0

    def find_ancestors(self, names: Iterable[str]) -> NodeSet:
        """Return the nodes that are needed to compute the tensors `names`."""
        ancestors, needed = set(), set(names)
        for index, node in reversed(list(enumerate(self.nodes))):
            if not needed.isdisjoint(node.output):
                ancestors.add(index)
                needed.update(node.input)
        return ancestors

    def find_descendants(self, names: Iterable[str]) -> NodeSet:
        """Return the nodes that depend on any of the tensors `names`."""
        descendants, affected = set(), set(names)
        for index, node in enumerate(self.nodes):
            if not affected.isdisjoint(node.input):
                descendants.add(index)
                affected.update(node.output)
        return descendants

    def get_nodes(self, indices: NodeSet) -> list[NodeProto]:
        return [self.nodes[index] for index in sorted(indices)]

    def list_inputs(self, indices: NodeSet) -> list[str]:
        """Return the tensors, other than constants, that the nodes `indices` read from elsewhere."""
        nodes = self.get_nodes(indices)
        known = {"", *self.constants, *(name for node in nodes for name in node.output)}
        return list(dict.fromkeys(name for node in nodes for name in node.input if name not in known))

    def group_by_type(self, names: Iterable[str]) -> dict[int, list[str]]:
        """Return the tensors `names` by element type, so that each list can be concatenated."""
        groups: dict[int, list[str]] = {}
        for name in names:
            groups.setdefault(self.types[name].element_type, []).append(name)
        return groups

    def describe_port(self, name: str, port_name: str, *, has_slots: bool = False) -> ValueInfoProto:
        """Return an input or output with the type of the tensor `name`."""
        element_type, channel_count = self.types[name]
        shape: list[int | str] = [channel_count, *["slots"] * has_slots, "series"]
        return helper.make_tensor_value_info(port_name, element_type, shape)


class GraphBuilder:
    def __init__(self, prefix: str, constants: dict[str, TensorProto]) -> None:
        """Generated names start with `prefix`. New constants are added to `constants`."""
        self.nodes: list[NodeProto] = []
        self._prefix, self._constants = prefix, constants

    def add_node(self, op_type: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        """Append a node with one output, and return the name of that output."""
        output = output or f"{self._prefix}{op_type}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [output], **attributes))
        return output

    def copy_node(self, node: NodeProto, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        """Append `node` without its metadata, which holds the paths of the machine that exported it."""
        self.nodes.append(helper.make_node(node.op_type, inputs, outputs))
        self.nodes[-1].attribute.extend(node.attribute)

    def add_integers(self, *values: int) -> str:
        """Return the name of an int64 vector."""
        array = np.array(values, np.int64)
        for name, tensor in self._constants.items():
            if name.startswith("integers") and tensor.raw_data == array.tobytes():
                return name
        name = f"integers{len(self._constants)}"
        self._constants[name] = numpy_helper.from_array(array, name)
        return name
