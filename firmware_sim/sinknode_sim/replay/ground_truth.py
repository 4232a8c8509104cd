"""Writes a replay's injections, outages and packet impairments as JSON lines."""

from collections.abc import Iterable
from typing import BinaryIO

import msgspec

from sinknode.records import Reading
from sinknode.times import format_iso_time
from sinknode_sim.injection.injector import InjectionResult
from sinknode_sim.replay.channel import Impairment, Outage


class GroundTruthWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write_injections(self, result: InjectionResult) -> None:
        site = result.site
        for injection in result.injections:
            self._write_line(
                kind=injection.kind,
                start=format_iso_time(site.get_slot_time(injection.first_slot)),
                end=format_iso_time(site.get_slot_time(injection.last_slot + 1)),
                nodes=injection.nodes,
                quantities=injection.quantities,
                cause=injection.cause,
                magnitude=injection.magnitude,
            )

    def write_outages(self, outages: Iterable[Outage]) -> None:
        for node, start, end in outages:
            self._write_line(
                kind="outage", start=format_iso_time(start), end=format_iso_time(end), nodes=[node]
            )

    def write_impairment(self, impairment: Impairment, reading: Reading) -> None:
        self._write_line(kind=impairment, time=format_iso_time(reading.time), node=reading.node)

    def _write_line(self, **fields: object) -> None:
        self._file.write(msgspec.json.encode(fields) + b"\n")
