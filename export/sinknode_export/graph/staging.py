"""Schedules the nodes of one slot over many slots.

Only a node between a state input and its next value must run slot by slot, in a Scan. Every other node
runs once for all slots, on tensors of shape (channels, slots * series).
"""

from collections.abc import Sequence
from typing import NamedTuple

from onnx import GraphProto, NodeProto, ValueInfoProto, helper

from sinknode_export.graph.channel_selection import merge_channel_selections
from sinknode_export.graph.dataflow import Dataflow, GraphBuilder, NodeSet
from sinknode_export.graph.gating import add_column_gather, add_column_selection, find_gated_nodes

_VECTOR_WIDTH = 8
"""Log and Exp round the elements after the last whole SIMD vector differently from the others."""


class Ports(NamedTuple):
    """Names of the inputs and outputs of one slot's graph."""

    recurrences: Sequence[dict[str, str]]
    """The output that follows each state input. A group depends only on itself and on earlier groups."""
    slot_inputs: Sequence[str]
    """Only the first recurrence reads these directly."""
    outputs: Sequence[str]
    gated_output: str
    """One of `outputs`. It is the result of a Where, whose condition has one channel."""


def schedule_slots(step: GraphProto, ports: Ports) -> GraphProto:
    """Return `step` for any number of slots. Slot inputs and outputs are (channels, slots, series)."""
    return _Scheduler(step, ports).build_graph()


class _Scheduler:
    def __init__(self, step: GraphProto, ports: Ports) -> None:
        self._ports = ports
        self._next_states = {name: output for group in ports.recurrences for name, output in group.items()}
        output_names = [*self._next_states.values(), *ports.outputs]
        self._flow = flow = merge_channel_selections(Dataflow.from_graph(step), output_names)
        self._builder = GraphBuilder("batch_", flow.constants)
        varying_names = [*self._next_states, *ports.slot_inputs]
        self._site_inputs = [port for port in step.input if port.name not in varying_names]
        needed = flow.find_ancestors(output_names)
        self._pending = needed & flow.find_descendants(varying_names)
        self._site_names = {port.name for port in self._site_inputs}
        for node in flow.get_nodes(needed - self._pending):
            self._builder.copy_node(node, node.input, node.output)
            self._site_names.update(node.output)
        self._batched_names: dict[str, str] = {}
        """The name of each tensor's (channels, slots * series) form."""
        first_input = ports.slot_inputs[0]
        self._slot_count = self._builder.add_node("Shape", first_input, start=1, end=2)
        self._batch_shape = self._builder.add_node("Shape", first_input, start=1)

    def build_graph(self) -> GraphProto:
        flow, ports = self._flow, self._ports
        for index, group in enumerate(ports.recurrences):
            ancestors = flow.find_ancestors(group.values()) & self._pending
            if index:
                self._add_batched_nodes(ancestors - flow.find_descendants(group))
            self._add_scan(f"scan{index}_", group, ancestors & self._pending, is_first=not index)
        self._add_remaining_nodes()
        for name in ports.outputs:
            self._add_slot_axis(name, output=name)
        inputs = [flow.describe_port(name, name) for name in self._next_states]
        inputs += [flow.describe_port(name, name, has_slots=True) for name in ports.slot_inputs]
        inputs += [helper.make_value_info(port.name, port.type) for port in self._site_inputs]
        outputs = [flow.describe_port(name, name) for name in self._next_states.values()]
        outputs += [flow.describe_port(name, name, has_slots=True) for name in ports.outputs]
        return self._make_graph("pipeline", self._builder.nodes, inputs, outputs)

    def _add_scan(self, prefix: str, group: dict[str, str], indices: NodeSet, *, is_first: bool) -> None:
        """Run the nodes `indices` slot by slot, and batch those of their tensors that later nodes read."""
        flow, body = self._flow, GraphBuilder(prefix, self._flow.constants)
        self._pending -= indices
        known_names = self._site_names | set(group)
        scanned = [name for name in flow.list_inputs(indices) if name not in known_names]
        if is_first:
            scanned = list(self._ports.slot_inputs)
        local_names = {*group, *scanned, *(name for node in flow.get_nodes(indices) for name in node.output)}
        for node in flow.get_nodes(indices):
            inputs = [prefix + name if name in local_names else name for name in node.input]
            body.copy_node(node, inputs, [prefix + name for name in node.output])

        # One output for each element type, since each costs about as much per slot as a node.
        output_names = dict.fromkeys([*flow.list_inputs(self._pending), *self._ports.outputs])
        bundles = flow.group_by_type(
            name for name in output_names if name in local_names and name not in self._batched_names
        )
        bundle_ports = [
            helper.make_tensor_value_info(
                body.add_node("Concat", *(prefix + name for name in names), axis=0),
                element_type,
                [sum(map(flow.get_channel_count, names)), "series"],
            )
            for element_type, names in bundles.items()
        ]
        graph = self._make_graph(
            prefix,
            body.nodes,
            [flow.describe_port(name, prefix + name) for name in (*group, *scanned)],
            [*(flow.describe_port(name, prefix + name) for name in group.values()), *bundle_ports],
        )
        bundle_names = [f"{port.name}_by_slot" for port in bundle_ports]
        scan = helper.make_node(
            "Scan",
            [*group, *(scanned if is_first else map(self._add_slot_axis, scanned))],
            [*group.values(), *bundle_names],
            body=graph,
            num_scan_inputs=len(scanned),
            scan_input_axes=[1] * len(scanned),
            scan_output_axes=[1] * len(bundles),
        )
        self._builder.nodes.append(scan)
        for bundle_name, names in zip(bundle_names, bundles.values(), strict=True):
            self._split_bundle(self._builder.add_node("Flatten", bundle_name, axis=1), names, "batch_")

    def _split_bundle(self, bundle: str, names: list[str], prefix: str) -> None:
        """Make the channels of `bundle` the batched forms of `names`."""
        outputs = [prefix + name for name in names]
        sizes = self._builder.add_integers(*map(self._flow.get_channel_count, names))
        self._builder.nodes.append(helper.make_node("Split", [bundle, sizes], outputs))
        self._batched_names.update(zip(names, outputs, strict=True))

    def _add_remaining_nodes(self) -> None:
        flow, ports, builder = self._flow, self._ports, self._builder
        [where] = [node for node in flow.nodes if ports.gated_output in node.output]
        mask, value, _ = where.input
        other_outputs = [mask, *self._next_states.values(), *set(ports.outputs) - {ports.gated_output}]
        gated = find_gated_nodes(flow, value, other_outputs, self._site_names)
        self._add_batched_nodes(self._pending - flow.find_descendants([value]) - gated)
        columns, positions = add_column_selection(builder, self._ensure_batched(mask))
        all_columns = {name: self._ensure_batched(name) for name in flow.list_inputs(gated)}
        for names in flow.group_by_type(all_columns).values():
            bundle = builder.add_node("Concat", *map(all_columns.__getitem__, names), axis=0)
            channel_count = sum(map(flow.get_channel_count, names))
            self._split_bundle(add_column_gather(builder, bundle, channel_count, columns), names, "gated_")
        self._add_batched_nodes(gated)
        self._batched_names |= all_columns
        self._batched_names[value] = add_column_gather(
            builder, self._ensure_batched(value), flow.get_channel_count(value), positions
        )
        self._add_batched_nodes(set(self._pending))

    def _add_batched_nodes(self, indices: NodeSet) -> None:
        self._pending -= indices
        builder = self._builder
        for node in self._flow.get_nodes(indices):
            inputs = [self._ensure_batched(name) for name in node.input]
            outputs = ["batch_" + name for name in node.output]
            self._batched_names.update(zip(node.output, outputs, strict=True))
            if node.op_type not in ("Log", "Exp"):
                builder.copy_node(node, inputs, outputs)
                continue
            # With padding, a result does not depend on how the slots are divided among calls.
            padded = builder.add_node("Pad", *inputs, builder.add_integers(0, 0, 0, _VECTOR_WIDTH))
            bounds = map(builder.add_integers, (0, -_VECTOR_WIDTH, 1))
            builder.add_node("Slice", builder.add_node(node.op_type, padded), *bounds, output=outputs[0])

    def _ensure_batched(self, name: str) -> str:
        """Return the name of the tensor's batched form. A site tensor is tiled on its first use."""
        builder = self._builder
        if (
            name in self._site_names
            and name not in self._batched_names
            and self._flow.get_channel_count(name)
        ):
            repeats = builder.add_node("Concat", builder.add_integers(1), self._slot_count, axis=0)
            self._batched_names[name] = builder.add_node("Tile", name, repeats)
        return self._batched_names.get(name, name)

    def _add_slot_axis(self, name: str, output: str = "") -> str:
        builder = self._builder
        shape = builder.add_node("Concat", builder.add_integers(-1), self._batch_shape, axis=0)
        return builder.add_node("Reshape", self._ensure_batched(name), shape, output=output)

    def _make_graph(
        self, name: str, nodes: list[NodeProto], inputs: list[ValueInfoProto], outputs: list[ValueInfoProto]
    ) -> GraphProto:
        """Return a graph with its own copy of each constant that it reads."""
        graph = helper.make_graph(nodes, name, inputs, outputs)
        used_names = dict.fromkeys(name for node in nodes for name in node.input)
        for constant_name in filter(self._flow.constants.__contains__, used_names):
            graph.initializer.append(self._flow.constants[constant_name])
            del graph.initializer[-1].metadata_props[:]
        return graph
