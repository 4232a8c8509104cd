"""The history of a real engine across crashes and the migration of a format-1 store."""

import json
import math
import shutil
from contextlib import closing

from click.testing import CliRunner

from sinknode.cli import main
from sinknode.history.downsampling import merge_points
from sinknode.history.incident_table import IncidentFilter
from sinknode.records import CleanSlot
from sinknode.storage.database import Store
from sinknode.storage.journal import ReadingsReceived
from support import stored_site
from support.site import generate_readings
from support.stored_state import extract_store, open_durable_engine


def test_every_committed_value_and_closed_incident_survives_a_crash(tmp_path):
    readings, outputs = list(generate_readings(170, 2)), []
    with closing(Store(tmp_path)) as store:
        durable_engine = open_durable_engine(store)
        for part, with_snapshot in ((readings[:150], True), (readings[150:], False)):
            durable_engine.apply_entry(ReadingsReceived(part))
            outputs += durable_engine.commit(1.0, with_snapshot=with_snapshot)
        crashed_directory = shutil.copytree(tmp_path, tmp_path / "crashed")
    with closing(Store(crashed_directory)) as store:
        history = open_durable_engine(store).history
        points = merge_points([table.points for table in history.iter_node_points("n1", 0, math.inf)])
        [incident] = history.read_incidents(IncidentFilter(kind="silent"), 10)
    slots = [output for output in outputs if isinstance(output, CleanSlot)]
    expected = [
        (slot.time, slot.value[slot.nodes.index("n1") + offset])
        for offset in (0, 1)
        for slot in slots
        if "n1" in slot.nodes
    ]
    assert len(expected) > 300
    assert points[["time", "value"]].tolist() == expected
    assert (incident.nodes, incident.end is None) == (["n0"], False)


def test_migration_records_the_open_incidents_of_a_format_1_store(tmp_path):
    def list_incidents():
        return CliRunner().invoke(
            main, ["incidents", "--state-dir", str(tmp_path), "--open", "--format=jsonl"]
        )

    extract_store("format-1-populated", tmp_path)
    assert "no incident history until `sinknode run` has upgraded it" in list_incidents().stderr
    with closing(Store(tmp_path)) as store:
        messages = open_durable_engine(store, stored_site.CONFIG).state.engine.get_open_incidents()
    incidents = [json.loads(line) for line in list_incidents().stdout.splitlines()]
    assert {incident["id"] for incident in incidents} == {message.id for message in messages}
    assert {incident["kind"] for incident in incidents} == {"event", "fault", "silent"}
