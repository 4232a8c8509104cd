from copy import deepcopy

import numpy as np
import onnx
import pytest
import torch

from sinknode.models import BUNDLED_MODEL_DIRECTORY, PIPELINE_FILE, Models, read_files
from sinknode.pipeline.peer_fit import fit_peer_operators
from sinknode_export.evaluation.runner import build_pipeline_method
from sinknode_export.networks.context import SlotInputs
from sinknode_export.networks.onnx_io import load_weights, replace_weights
from sinknode_export.networks.slot_graph import OUTPUT_NAMES, SITE_INPUT_NAMES, SlotGraph
from sinknode_export.networks.slot_model import SlotModel
from sinknode_export.training.optimizer import orthogonalize_matrix
from support.pipeline import make_room_site

BUNDLED_FILES = read_files(BUNDLED_MODEL_DIRECTORY)


@pytest.mark.parametrize("nodes", [1, 7, 64])
def test_torch_modules_match_the_bundled_graph(nodes):
    models, calls = Models.load(), []
    run = models.pipeline.run
    models.pipeline.run = lambda inputs, state: calls.append(deepcopy((inputs, state))) or run(inputs, state)
    site, grid = make_room_site(104, nodes)
    grid[98, 0], grid[100, 0] = 85, np.nan
    build_pipeline_method(models)(site)
    inputs, state = calls[-1]
    expected = run(inputs, deepcopy(state))
    graph, state = (
        SlotGraph(load_weights(BUNDLED_FILES[PIPELINE_FILE])),
        list(map(torch.from_numpy, state.values())),
    )
    site_inputs = [torch.from_numpy(inputs[name]) for name in SITE_INPUT_NAMES]
    for slot in range(8):
        with torch.no_grad():
            outputs = graph(
                state, [torch.from_numpy(inputs[name][:, slot]) for name in SlotInputs._fields], site_inputs
            )
        state = outputs[: len(state)]
        for name, output in zip(OUTPUT_NAMES, outputs[len(state) :], strict=True):
            np.testing.assert_allclose(output, expected[name][:, slot], rtol=2e-3, atol=2e-3, err_msg=name)


def test_bundled_graph_has_standard_operators_and_no_paths():
    graph = onnx.load_from_string(BUNDLED_FILES[PIPELINE_FILE]).graph
    bodies = [attribute.g for node in graph.node for attribute in node.attribute if attribute.name == "body"]
    assert {node.domain for subgraph in (graph, *bodies) for node in subgraph.node} == {""}
    assert b".py" not in BUNDLED_FILES[PIPELINE_FILE]


def test_replaced_weights_are_read_back():
    model = SlotModel()
    loaded = load_weights(replace_weights(BUNDLED_FILES[PIPELINE_FILE], model))
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)


def make_peer_inputs():
    rng = np.random.default_rng(0)
    window = (rng.normal(size=(9, 3)) @ rng.normal(size=(3, 400)) + rng.normal(size=(9, 400))).astype(
        np.float32
    )
    covariance = np.broadcast_to(window @ window.T, (3, 1, 9, 9)).copy()
    count, age = np.full((1, 9), 400, np.float32), np.zeros((1, 9), np.float32)
    coordinates = rng.random((1, 9, 2), np.float32)
    return window, (covariance, count, age, np.ones((1, 9, 9), np.float32), coordinates)


def test_peer_operators_are_the_same_in_numpy_and_torch():
    _, inputs = make_peer_inputs()
    in_torch = fit_peer_operators(torch, *map(torch.from_numpy, inputs))
    for actual, expected in zip(in_torch, fit_peer_operators(np, *inputs), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_projector_performs_singular_value_thresholding():
    window, inputs = make_peer_inputs()
    window /= np.linalg.norm(window, axis=1, keepdims=True)
    left, singular, right = np.linalg.svd(window, full_matrices=False)
    expected = left * np.maximum(singular - 1.05, 0) @ right
    assert np.abs(expected).max() > 0.02
    np.testing.assert_allclose(fit_peer_operators(np, *inputs).projector[0] @ window, expected, atol=1e-3)


@pytest.mark.parametrize("shape", [(80, 158), (80, 14)])
def test_orthogonalize_matrix_keeps_directions_and_evens_out_singular_values(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    step = orthogonalize_matrix(left * torch.logspace(0, -1.5, min(shape)) @ right)
    sizes = (left.T @ step @ right.T).diag()
    torch.testing.assert_close(left * sizes @ right, step, atol=1e-4, rtol=0)
    assert 0.6 < sizes.min() < sizes.max() < 1.25
