"""Computes a masked output only in the columns where its mask is set."""

from onnx import TensorProto

from sinknode_export.graph.dataflow import Dataflow, GraphBuilder, NodeSet

_EXTRA_COLUMN_COUNT = 2
"""A matrix product with a single column takes another kernel, which rounds differently."""


def find_gated_nodes(flow: Dataflow, value: str, other_outputs: list[str], site_names: set[str]) -> NodeSet:
    """Return the nodes that only `value` needs, and that treat each column separately.

    `site_names` are the tensors that depend on no slot. Those of other shapes mix or reshape the columns.
    """
    operators = {name for name in site_names if not flow.get_channel_count(name)}
    mixed = [name for node in flow.nodes if not operators.isdisjoint(node.input) for name in node.output]
    gated = flow.find_ancestors([value]) - flow.find_ancestors([*other_outputs, *site_names, *mixed])
    # Selecting channels is much cheaper than selecting columns, so it comes first.
    inputs = flow.list_inputs(gated)
    gated -= {
        index for index, node in enumerate(flow.nodes) if node.op_type == "Gather" and node.input[0] in inputs
    }
    while reshaped := {name for name in flow.list_inputs(gated) if not flow.get_channel_count(name)}:
        readers = [node for node in flow.get_nodes(gated) if not reshaped.isdisjoint(node.input)]
        gated -= flow.find_ancestors(name for node in readers for name in node.output)
    return gated


def add_column_selection(builder: GraphBuilder, mask: str) -> tuple[str, str]:
    """Return the columns where the boolean `mask` (1, columns) is set, and each column's index among them.

    Where `mask` is not set, the index is valid but arbitrary.
    """
    flat_shape = builder.add_integers(-1)
    mask = builder.add_node("Reshape", mask, flat_shape)
    columns = builder.add_node("Reshape", builder.add_node("NonZero", mask), flat_shape)
    counts = builder.add_node("Cast", mask, to=TensorProto.INT64)
    return (
        builder.add_node("Concat", columns, builder.add_integers(*[0] * _EXTRA_COLUMN_COUNT), axis=0),
        builder.add_node("CumSum", counts, builder.add_integers(0), exclusive=1),
    )


def add_column_gather(builder: GraphBuilder, values: str, channel_count: int, columns: str) -> str:
    """Return `values[:, columns]`. On this axis, GatherElements is several times as fast as Gather."""
    indices = builder.add_node("Expand", columns, builder.add_integers(channel_count, 1))
    return builder.add_node("GatherElements", values, indices, axis=1)
