"""`train` and `retrain`, on the smallest batches. `reproduce ablation`'s test covers the ONNX export."""

import gzip
from dataclasses import replace

import pytest
import torch
from click.testing import CliRunner

from sinknode.cli import main
from sinknode.models import (
    BUNDLED_MODEL_DIRECTORY,
    PIPELINE_FILE,
    Models,
    read_files,
    read_manifest,
    write_models,
)
from sinknode.times import format_iso_time
from sinknode_export.cli import train
from sinknode_export.datasets.training_sites import SITE_NAMES
from sinknode_export.networks import onnx_io
from sinknode_export.training import fine_tuning, trainer
from support.pipeline import make_room_site


def format_trace(slot_count):
    readings = make_room_site(slot_count, nodes=4)[0].iter_readings()
    rows = [
        f"{format_iso_time(reading.time)},{reading.node},{reading.values['temperature']}"
        for reading in readings
    ]
    return "\n".join(["time,node,temperature", *rows])


def write_trace(directory, slot_count):
    path = directory / "trace.csv"
    path.write_text(format_trace(slot_count))
    return path


def invoke_cli(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


@pytest.fixture
def shrink_training(monkeypatch):
    train_model = trainer.train_model

    def train_one_step(model, sites, config, *arguments):
        config = replace(config, step_count=1, batch_row_count=1, pool_row_count=1, stream_slot_count=256)
        train_model(model, sites, config, *arguments)

    monkeypatch.setattr(trainer, "train_model", train_one_step)


@pytest.fixture
def run_train(tmp_path, monkeypatch):
    """Return a function that runs `train` with a fixed comparison result, and returns `--out`."""
    monkeypatch.setattr(train, "_MIN_SLOT_COUNT", 200)

    def run(is_improvement):
        monkeypatch.setattr(fine_tuning, "is_improvement", lambda old, new: is_improvement)
        result = invoke_cli("train", write_trace(tmp_path, 210), "--out", tmp_path / "models")
        assert result.exit_code == 0, result.output
        return tmp_path / "models"

    return run


def test_train_rejects_short_trace_and_names_minimum_length(tmp_path):
    result = invoke_cli("train", write_trace(tmp_path, 100), "--out", tmp_path / "models")
    assert result.exit_code == 1
    assert "spans 100 slots of 30 s; 1,000 are needed" in result.output


@pytest.mark.usefixtures("shrink_training")
def test_train_writes_improved_model_that_process_loads(run_train, tmp_path):
    model_directory = run_train(is_improvement=True)
    assert read_files(model_directory)[PIPELINE_FILE] != read_files(BUNDLED_MODEL_DIRECTORY)[PIPELINE_FILE]
    outputs = ["--clean", tmp_path / "clean.csv", "--events", tmp_path / "events.jsonl"]
    assert invoke_cli("process", tmp_path / "trace.csv", "--models", model_directory, *outputs).exit_code == 0


def test_train_writes_old_model_without_improvement(run_train, monkeypatch):
    monkeypatch.setattr(
        trainer, "train_model", lambda model, *_: torch.nn.init.zeros_(model.cleaner.embed.weight)
    )
    assert read_files(run_train(is_improvement=False)) == read_files(BUNDLED_MODEL_DIRECTORY)


def test_train_keeps_models_that_are_already_in_output_directory(run_train, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "train_model", lambda *_: None)
    write_models(tmp_path / "models", None, read_files(BUNDLED_MODEL_DIRECTORY), {"mine": True})
    manifest = read_manifest(run_train(is_improvement=False))
    assert [entry.provenance for entry in manifest.files.values()] == [{"mine": True}] * 2


@pytest.mark.usefixtures("shrink_training")
def test_retrain_writes_new_weights_with_provenance(tmp_path, monkeypatch):
    bundled_graph = read_files(BUNDLED_MODEL_DIRECTORY)[PIPELINE_FILE]
    monkeypatch.setattr(onnx_io, "export_model", lambda model: onnx_io.replace_weights(bundled_graph, model))
    (tmp_path / "field").mkdir()
    (tmp_path / "field/purpleair_seattle.csv.gz").write_bytes(gzip.compress(format_trace(600).encode()))
    options = [word for name in SITE_NAMES if name != "purpleair_seattle" for word in ("--without", name)]
    model_directory = tmp_path / "models"
    result = invoke_cli("retrain", "--data", tmp_path, "--out", model_directory, "--effort", 0.0001, *options)
    assert result.exit_code == 0, result.output
    assert Models.load(model_directory).pipeline.checksum != Models.load().pipeline.checksum
    provenance = read_manifest(model_directory).files[PIPELINE_FILE].provenance
    assert list(provenance["data"]) == ["field/purpleair_seattle.csv.gz"]
    assert not (model_directory / "checkpoint.pt").exists()
