"""An event incident, and the rules for which excursions belong to the same one."""

from collections.abc import Iterator

from sinknode.incidents.context import TrackerContext
from sinknode.incidents.excursion import SIMULTANEOUS_SLOTS, Excursion
from sinknode.incidents.incident import Incident
from sinknode.times import HOUR_SECONDS

_MAX_EXCURSION_COUNT = 256  # bounds the size of a message, and the time to add a series
_SPREADING_SLOTS = 20  # after a series joins an event, in which a neighbor joins it too
_SAME_NODE_SECONDS = 24 * HOUR_SECONDS  # the same, for another quantity of a node
_COMMON_CAUSE_SECONDS = 12 * HOUR_SECONDS  # the same, for a breach while most peers have shifted too
_COMMON_CAUSE_PEER_SHIFT = 0.5
_START_TOLERANCE_FRACTION = 0.2  # of the time since an onset: the uncertainty of its estimate


class EventIncident(Incident, kw_only=True):
    excursions: list[Excursion]
    age_slots: int = 0
    slots_since_join: int = 0
    slots_since_message: int = 0
    has_unpublished_breach: bool = False

    @property
    def has_breach(self) -> bool:
        return any(excursion.breach is not None for excursion in self.excursions)


def find_related_incidents(
    incidents: list[EventIncident],
    excursion: Excursion,
    neighbors: list[int],
    peer_shift: float,
    now: float,
    context: TrackerContext,
) -> Iterator[EventIncident]:
    """Yield the incidents that probably have the same cause as `excursion`, best match first."""
    series = context.get_series(excursion.index)
    incidents = [incident for incident in incidents if len(incident.excursions) < _MAX_EXCURSION_COUNT]
    for incident in incidents:
        if (
            series.node in incident.nodes
            and incident.slots_since_join <= context.to_slot_count(_SAME_NODE_SECONDS, _SPREADING_SLOTS)
            and any(
                other.is_developing and context.get_series(other.index).node == series.node
                for other in incident.excursions
            )
        ):
            yield incident
    nearby_nodes = {series.node, *(context.get_series(index).node for index in neighbors)}
    has_common_cause = excursion.breach is not None and peer_shift > _COMMON_CAUSE_PEER_SHIFT
    start_tolerance = max(
        SIMULTANEOUS_SLOTS * context.period, _START_TOLERANCE_FRACTION * (now - excursion.start)
    )
    for incident in incidents:
        is_nearby = not nearby_nodes.isdisjoint(incident.nodes)
        is_same_quantity = series.quantity in incident.quantities
        if incident.has_breach:
            # A second failure must be an alert of its own, not an update of the first.
            is_simultaneous = abs(excursion.start - incident.start) <= start_tolerance
            is_recent = incident.slots_since_join * context.period <= _COMMON_CAUSE_SECONDS
            is_related = (is_simultaneous and (is_nearby or is_same_quantity)) or (
                has_common_cause and is_recent and is_same_quantity
            )
        else:
            is_related = (is_nearby and incident.slots_since_join <= _SPREADING_SLOTS) or (
                is_same_quantity and incident.age_slots <= SIMULTANEOUS_SLOTS
            )
        if is_related:
            yield incident
