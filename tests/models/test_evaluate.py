import numpy as np
from click.testing import CliRunner

from sinknode.cli import main
from sinknode.times import format_iso_time
from sinknode_export.evaluation.runner import build_pipeline_method
from sinknode_export.experiments.labelled import score_kettle
from support.bundled_models import load_bundled_models
from support.markdown import parse_rows
from support.synthetic_lab import generate_lab_site


def run_evaluate(directory, slot_count, *options):
    site = generate_lab_site(np.random.default_rng(0), slot_count, 8).select_quantities("temperature")
    lines = [
        f"{format_iso_time(reading.time)},{reading.node},{reading.values['temperature']}"
        for reading in site.iter_readings()
    ]
    path = directory / "trace.csv"
    path.write_text("\n".join(["time,node,temperature", *lines]))
    return CliRunner().invoke(main, ["evaluate", str(path), *options], catch_exceptions=False)


def test_evaluate_prints_and_plots_model_and_baseline_scores(tmp_path):
    result = run_evaluate(tmp_path, 800, "--plot", str(tmp_path / "scores.png"))
    assert result.exit_code == 0, result.output
    rows = {label: values for label, *values in parse_rows(result.stdout)}
    model_f1, rules_f1 = rows["Injected faults altered or suspect, F1"]
    assert model_f1 > rules_f1 > 0
    assert [ratio < 1 for ratio in rows["Outages, error / hold-last"]] == [True, True]
    assert (tmp_path / "scores.png").read_bytes().startswith(b"\x89PNG")


def test_evaluate_rejects_short_trace_and_names_required_length(tmp_path):
    result = run_evaluate(tmp_path, 100)
    assert result.exit_code == 1
    assert "spans 100 slots of 30 s; 300 are needed" in result.stderr


def test_kettle_events_are_announced_and_their_readings_kept(data_dir):
    rows = dict(score_kettle(data_dir, {"model": build_pipeline_method(load_bundled_models())}).rows)
    assert rows["Events announced, of 2"] == 2
    assert rows["Their humidity readings altered, %"] < 10
