"""Reads a log written by mosquitto_sub through the sources, as the live agent would read its messages."""

import math
import re
from collections.abc import Callable, Iterator
from datetime import UTC, tzinfo
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from sinknode.records import Availability, Reading
from sinknode.sources.decoder import Decoder
from sinknode.sources.errors import DecodeError
from sinknode.times import parse_device_time
from sinknode.traces.series import RECORD_DTYPE, FileReport, Records, SeriesTable
from sinknode.traces.tables.text import MAX_LINE_LENGTH, ProgressCallback, TextFile

_SAMPLE_LINE_COUNT = 20
_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[\d.]*(?:Z|[+-][\d:]{4,5})?|\d{10}(?:\.\d+)?"
_TEXT_LINE = re.compile(rf"(?:(?P<time>{_TIME}) )?(?P<rest>[^\s\d\"{{\[,;][^\t\"{{\[(,;=/]*/.*)")
# A topic may contain spaces, so it ends before a JSON payload, before line protocol, or before the last word.
_TOPIC_AND_PAYLOAD = re.compile(r"(.+?) ([{\[].*|[^\s,=]+,[^\s=]+=.*|[^\s,=]+ [^\s=]+=.*|\S*)", re.DOTALL)


class _Message(NamedTuple):
    line_number: int
    time: str | int | None
    topic: str
    payload: str
    is_retained: bool = False


class _JsonLine(msgspec.Struct):
    """The formats %j and %J."""

    tst: str | int
    topic: str
    payload: Any = None
    retain: int = 0


def is_mqtt_log(lines: list[str]) -> bool:
    """Return whether `lines` start with `[TIME] TOPIC PAYLOAD`, or with a message as JSON."""
    messages = [_parse_line(0, line) for line in lines[:_SAMPLE_LINE_COUNT]]
    if not messages[0]:
        return False
    # Without times, a title with a slash could match too.
    return messages[0].time is not None or all(messages)


class LogParser:
    """Adds the log's series to `series_table`, and what cannot be decoded to `report`."""

    def __init__(
        self,
        series_table: SeriesTable,
        zone: tzinfo | None,
        report: FileReport,
        on_availability: Callable[[Availability], None],
    ) -> None:
        self._zone, self._series_table, self._report = zone or UTC, series_table, report
        self._errors: list[DecodeError] = []
        create_decoder = partial(
            Decoder, dict(series_table.sources), on_error=self._errors.append, skip_counts=report.drops
        )
        self._decoder = create_decoder(on_availability=on_availability)
        # Where the log has no arrival times, only the devices' own times remain.
        self._untimed_decoder = create_decoder(replay=True)

    def iter_records(self, file: TextFile, on_progress: ProgressCallback | None) -> Iterator[Records]:
        for messages, reasons in _iter_message_blocks(file, on_progress):
            readings: list[Reading] = []
            for message in messages:
                try:
                    readings += self._decode_message(message)
                except (ValueError, DecodeError) as error:
                    reasons[message.line_number] = str(error)
                while self._errors:
                    reasons[message.line_number] = str(self._errors.pop())
            self._report.add_errors(reasons)
            rows = [
                (reading.time, value, self._series_table.add((reading.source, reading.node, quantity)))
                for reading in readings
                for quantity, value in reading.values.items()
            ]
            yield np.array(rows, RECORD_DTYPE)

    def _decode_message(self, message: _Message) -> list[Reading]:
        arguments = message.topic, message.payload.encode(errors="surrogateescape"), message.is_retained
        if message.time is not None:
            return self._decoder.decode(*arguments, parse_device_time(message.time, self._zone) or 0.0)
        readings = self._untimed_decoder.decode(*arguments, math.nan)
        if any(math.isnan(reading.time) for reading in readings):
            raise ValueError(
                "neither the line nor its payload has a time. Record with mosquitto_sub -F '%I %t %p'"
            )
        return readings


def _iter_message_blocks(
    file: TextFile, on_progress: ProgressCallback | None
) -> Iterator[tuple[list[_Message], dict[int, str]]]:
    """Yield messages and the errors by line number. An indented or closing line continues a payload."""
    messages: list[_Message] = []
    for block in file.iter_blocks(on_progress):
        for line_number, line in enumerate(block.lines, block.first_line_number):
            if message := _parse_line(line_number, line):
                messages.append(message)
            elif messages and line[:1] in " \t}]" and len(messages[-1].payload) < MAX_LINE_LENGTH:
                messages[-1] = messages[-1]._replace(payload=f"{messages[-1].payload}\n{line}".rstrip())
            elif line.strip():
                block.errors.setdefault(line_number, "expected a time, a topic and a payload")
        yield messages[:-1], block.errors
        del messages[:-1]
    yield messages, {}


def _parse_line(line_number: int, line: str) -> _Message | None:
    if line.startswith("{"):
        try:
            entry = msgspec.json.decode(line, type=_JsonLine)
        except msgspec.DecodeError, ValueError, RecursionError:
            return None
        payload = (
            entry.payload if isinstance(entry.payload, str) else msgspec.json.encode(entry.payload).decode()
        )
        # Some releases write both a Z and the offset.
        time = re.sub(r"Z(?=[+-])", "", entry.tst) if isinstance(entry.tst, str) else entry.tst
        return _Message(line_number, time, entry.topic, payload, bool(entry.retain))
    if (match := _TEXT_LINE.fullmatch(line)) and (parts := _TOPIC_AND_PAYLOAD.fullmatch(match["rest"])):
        return _Message(line_number, match["time"], parts[1], parts[2])
    return None
