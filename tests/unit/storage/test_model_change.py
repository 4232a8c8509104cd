from sinknode.storage.model_change import IncidentChanges
from support.outputs import make_message


def test_incident_changes_are_the_net_openings_and_closings():
    changes = IncidentChanges([make_message("event", "open", ["a"], id=name) for name in ("stays", "ends")])
    replayed = [
        ("event", "update", "stays"),
        ("event", "closed", "ends"),
        ("fault", "open", "brief"),
        ("fault", "closed", "brief"),
        ("fault", "open", "new"),
        ("silent", "open", "independent of the model"),
    ]
    changes.add_outputs([make_message(kind, state, ["a"], id=name) for kind, state, name in replayed])
    assert [(message.id, message.state) for message in changes.get_messages()] == [
        ("ends", "closed"),
        ("new", "open"),
    ]
