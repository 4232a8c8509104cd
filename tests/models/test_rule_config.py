"""Alert rules in the config, and in the commands that read it."""

import json

import pytest
from click.testing import CliRunner

from sinknode.cli import main
from sinknode.config import load_config
from sinknode.errors import InputError

ALARM = '[[alarm]]\nquantity = "temperature"\n'


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        (ALARM, "needs `above`, `below` or both.*alarm\\[0\\]"),
        (ALARM + "abvoe = 1", "unknown key 'alarm.abvoe'; did you mean 'alarm.above'"),
        (ALARM + "above = 1\nbelow = 2", r"`below` \(2\) must not exceed `above` \(1\)"),
        (ALARM + "above = nan", "must be finite"),
        (ALARM + 'above = "1"', "Expected `float.*alarm\\[0\\].above"),
        (ALARM + 'above = 1\nfor = "soon"', "'soon' is not a duration"),
        (ALARM + 'above = 1\nseverity = "high"', "'high'.*severity"),
        ("[[alarm]]\nabove = 1", "needs a `quantity`"),
        ("[alarm]\nabove = 1", "double brackets"),
        ("[[suppress]]", "a suppression needs"),
        ("[[suppress]]\nnode = []", "must not be empty"),
        ('[[suppress]]\nhours = "9-17"', "invalid `hours` '9-17'"),
        ('[[suppress]]\nkind = "events"', "'events'.*kind"),
        ("[[suppress]]\nmin_magnitude = -1", "must be positive"),
        ('timezone = "Oslo"', "timezone: 'Oslo' is not a time zone"),
    ],
)
def test_invalid_rule_is_rejected_with_its_cause(tmp_path, text, expected_error):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(InputError, match=expected_error):
        load_config(tmp_path / "config.toml")


def test_process_applies_the_rules(tmp_path):
    config, trace, events = (tmp_path / name for name in ("config.toml", "trace.csv", "events.jsonl"))
    config.write_text(f'timezone = "Europe/Oslo"\n{ALARM}above = -12\nfor = "10m"\n[[suppress]]\nnode = "b"')
    rows = [
        f"2027-01-15T08:{minute:02}:00Z,{node},{-20 if minute < 20 else -5}"
        for minute in range(40)
        for node in "ab"
    ]
    trace.write_text("\n".join(["time,node,temperature", *rows]))
    result = CliRunner().invoke(
        main, ["process", str(trace), "--config", str(config), "--events", str(events)]
    )
    assert result.exit_code == 0, result.output
    messages = [json.loads(line) for line in events.read_text().splitlines()]
    limits = [message for message in messages if message["kind"] == "limit"]
    assert [(message["nodes"], message["severity"]) for message in limits] == [
        (["a"], "warning"),
        (["b"], "info"),
    ]
    assert limits[0]["text"] == "a: temperature is -5, above the limit of -12 since 09:20"
    assert "2027-01-15 09:00:00 CET" in result.output
