import numpy as np
import pytest

from sinknode_sim.injection.injector import Injection
from sinknode_sim.injection.matching import GRACE_SLOTS, match_incidents
from sinknode_sim.site import SiteDataset
from support.outputs import START, make_message

SITE = SiteDataset(30.0, START, list("abcde"), {"temperature": np.zeros((100, 5))})
EVENT = Injection("event", "bump", ["a", "b"], ["temperature"], 10, 20, 2.0)
FAULT = Injection("fault", "stuck", ["a"], ["temperature"], 5, 50, 9.0)


@pytest.mark.parametrize(
    ("nodes", "slot", "expected_delay"),
    [
        (["a"], 11, 1),
        (["a", "b", "c"], 21 + GRACE_SLOTS, 11 + GRACE_SLOTS),
        (["a"], 10, None),
        (["a"], 22 + GRACE_SLOTS, None),
        (["a", "c"], 15, None),
    ],
    ids=["first slot", "last grace slot", "too early", "too late", "half the nodes wrong"],
)
def test_message_matches_only_with_valid_time_and_nodes(nodes, slot, expected_delay):
    result = match_incidents([EVENT], [make_message("event", "open", nodes, at=slot)], SITE)
    assert result.matches[0].delay_slots == expected_delay
    assert result.matches[0].is_detected == (expected_delay is not None)
    assert len(result.unmatched_messages) == (expected_delay is None)


def test_second_incident_is_unmatched_but_redelivery_and_silence_are_ignored():
    first, second = (make_message("event", "open", ["a"], id=str(slot), at=slot) for slot in (12, 14))
    closing = make_message("event", "closed", ["a"], id="12", at=18)
    silence = make_message("silent", "open", ["a"], at=13)
    result = match_incidents([EVENT], [second, first, first, closing, silence], SITE)
    assert result.matches[0].message == first
    assert result.unmatched_messages == [second]


def test_message_of_other_kind_or_quantity_is_not_detection():
    message = make_message("event", "open", ["a"], at=12)
    [match] = match_incidents([FAULT], [message], SITE).matches
    assert (match.message, match.is_detected) == (message, False)
    matches = match_incidents([FAULT, EVENT], [message], SITE).matches
    assert [match.message for match in matches] == [None, message]
    humidity_event = Injection("event", "bump", ["a"], ["humidity"], 10, 20, 2.0)
    assert match_incidents([humidity_event], [message], SITE).unmatched_messages == [message]
