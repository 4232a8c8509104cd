import csv
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from sinknode.cli import main
from sinknode_export.classify.feature_table import FeatureTable


def make_flow_table(count, seed, kinds=("mail", "=video")):
    rng = np.random.default_rng(seed)
    rows = [
        f"h{n},{rng.normal(n % 2 * 10 - 5):.2f},{rng.random():.2f},{kinds[n % 2]}\n" for n in range(count)
    ]
    return "".join(["host,size,rate,kind\n", *rows])


def run_classify(arguments):
    return CliRunner().invoke(main, ["classify", *arguments.split()], catch_exceptions=False)


@pytest.fixture(autouse=True)
def write_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old.csv").write_text(make_flow_table(60, 0))
    Path("new.csv").write_text(make_flow_table(24, 1, ("=video", "Mail")))


def test_fit_and_predict_read_tables_in_different_formats():
    result = run_classify("fit old.csv new.csv --out model")
    assert "Learning kind from size, rate" in result.stderr
    assert "Kept: " in result.stdout
    assert "Kept: old forest" not in result.stdout

    Path("more.csv").write_text("Flows\n\nRate;Size;host;kind\n0,5;-5,1;@a;=video\n;4,9;b;\n;;c;\n")
    assert (
        "1 of the table's 1 labels"
        in run_classify("predict more.csv --models model --out predicted.csv").stderr
    )
    rows = list(csv.DictReader(Path("predicted.csv").read_text().splitlines()))
    assert [row["predicted"] for row in rows] == ["'=video", "mail", ""]
    assert (rows[0]["host"], rows[0]["Size"]) == ("'@a", "-5,1")


@pytest.mark.parametrize(
    ("new", "options", "cause"),
    [
        ("", "", "is empty"),
        ("host,size,rate,kind\n", "", "no rows"),
        ("1,2,3\n4,5,6\n", "", "needs a header"),
        (make_flow_table(9, 1).replace("rate", "rat"), "", "unknown column 'rate'; did you mean 'rat'"),
        (make_flow_table(9, 1).replace("host", "size"), "", "two columns named 'size'"),
        (make_flow_table(9, 1) + "h,big,1,mail\n", "", "line 11: 'big' is not a number"),
        (make_flow_table(9, 1) + "h,1e99,1,mail\n", "", "line 11: '1e99' is too large"),
        (make_flow_table(9, 1) + "h,1,5,1,mail\n", "", "line 11: the row has 5 cells"),
        (make_flow_table(9, 1, ("", "")), "", "no value in its 'kind' column"),
        (make_flow_table(2, 1), "", "at least 3"),
        (make_flow_table(9, 1), "--label host", "60 labels"),
        (make_flow_table(9, 1), "--ignore size --ignore rate", "0 columns of numbers"),
    ],
)
def test_fit_rejects_invalid_table_and_names_cause(new, options, cause):
    Path("new.csv").write_text(new)
    result = run_classify(f"fit old.csv new.csv --out model {options}")
    assert result.exit_code == 1
    assert cause in result.stderr
    assert not Path("model").exists()


def test_find_label_column_accepts_any_position_and_rejects_ambiguity():
    Path("old.csv").write_text("kind,size\n" + "".join(f"{'ab'[n % 2]},{n}\n" for n in range(8)))
    assert FeatureTable.read(Path("old.csv")).find_label_column() == "kind"
    Path("old.csv").write_text(
        "kind,size,site\n" + "".join(f"{'ab'[n % 2]},{n},{'xy'[n // 4]}\n" for n in range(8))
    )
    assert "could be 'kind' or 'site'" in run_classify("fit old.csv new.csv --out model").stderr


def test_predict_rejects_corrupt_classifier():
    Path("model").mkdir()
    Path("model/classifier.onnx").write_text("not a model")
    assert "cannot be loaded" in run_classify("predict new.csv --models model --out predicted.csv").stderr


def test_predict_refuses_to_overwrite_input():
    assert "would overwrite" in run_classify("predict new.csv --out new.csv").stderr
