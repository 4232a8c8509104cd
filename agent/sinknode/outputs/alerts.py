"""Selects the incident messages that a person should be notified of."""

from sinknode.records import SEVERITIES, IncidentMessage


def get_severity_rank(message: IncidentMessage) -> int:
    return SEVERITIES.index(message.severity)


def is_notifiable(message: IncidentMessage, previous: IncidentMessage | None) -> bool:
    """Return whether `message` starts, escalates or closes an alert, or adds a node to it.

    `previous` is the incident's preceding message, if it is known.
    """
    if message.severity == "info":
        return False
    if previous is None or message.state == "closed":
        return True
    is_escalation = get_severity_rank(message) > get_severity_rank(previous)
    return is_escalation or not set(previous.nodes).issuperset(message.nodes)
