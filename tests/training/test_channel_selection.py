import numpy as np
import pytest
from onnx import TensorProto, helper, shape_inference

from sinknode.models import open_session
from sinknode_export.graph.channel_selection import merge_channel_selections
from sinknode_export.graph.dataflow import Dataflow, GraphBuilder

SOURCE_CHANNEL_COUNTS = {"a": 5, "b": 1, "c": 30}


def make_model(nodes, constants, output_names):
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [count, "series"])
        for name, count in SOURCE_CHANNEL_COUNTS.items()
    ]
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in output_names]
    graph = helper.make_graph(nodes, "test", inputs, outputs, constants.values())
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    return shape_inference.infer_shapes(model, strict_mode=True)


def make_random_selections(rng):
    constants, counts = {}, dict(SOURCE_CHANNEL_COUNTS)
    builder = GraphBuilder("", constants)
    for index in range(40):
        names = rng.choice(list(counts), rng.integers(1, 4)).tolist()
        count, op_type = counts[names[0]], rng.choice(["Concat", "Slice", "Split", "Neg"])
        if op_type == "Concat":
            counts[builder.add_node("Concat", *names, axis=0)] = sum(counts[name] for name in names)
        elif op_type == "Slice":
            start, step = int(rng.integers(-count, count)), int(rng.integers(1, 4))
            bounds = map(builder.add_integers, (start, count, 0, step))
            counts[builder.add_node("Slice", names[0], *bounds)] = len(range(count)[start::step])
        elif op_type == "Split" and count > 1:
            parts = {f"head{index}": count // 2, f"tail{index}": count - count // 2}
            sizes = builder.add_integers(*parts.values())
            builder.nodes.append(helper.make_node("Split", [names[0], sizes], parts))
            counts |= parts
        else:
            counts[builder.add_node("Neg", names[0])] = count
    return make_model(builder.nodes, constants, list(counts)[-8:])


@pytest.mark.parametrize("seed", range(20))
def test_merged_selections_give_the_same_outputs_with_no_slice_or_split(seed):
    rng = np.random.default_rng(seed)
    model = make_random_selections(rng)
    output_names = [port.name for port in model.graph.output]
    flow = merge_channel_selections(Dataflow.from_graph(model.graph), output_names)
    assert not {"Slice", "Split"} & {node.op_type for node in flow.nodes}
    inputs = {name: rng.random((count, 3), np.float32) for name, count in SOURCE_CHANNEL_COUNTS.items()}
    expected, actual = (
        open_session(variant.SerializeToString(), "test.onnx").run(None, inputs)
        for variant in (model, make_model(flow.nodes, flow.constants, output_names))
    )
    np.testing.assert_equal(actual, expected)
