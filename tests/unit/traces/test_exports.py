"""The exports of common programs and loggers, with invented values."""

import gzip
import io
import json
import math
import zipfile
from datetime import date, datetime, time

import pytest
from openpyxl import Workbook

from sinknode.errors import InputError
from sinknode.records import Availability, Reading
from sinknode.traces.reader import read_trace
from support.traces import START, collect_series, format_csv, get_warnings, make_times, make_values

START_SECONDS = START.timestamp()


def get_units(trace, source="default"):
    return trace.build_source_settings()[source].units


def test_home_assistant_history_has_a_held_series_per_entity(read_content):
    trace = read_content(
        "entity_id,state,last_changed\n"
        "sensor.study_temperature_2,21.0,2026-03-14T00:00:00.621Z\n"
        "sensor.study_temperature_2,unavailable,2026-03-14T00:06:00.966Z\n"
        "sensor.plug_energy_today,1.5,2026-03-14T00:00:00.100Z\n"
        "sensor.tank,40,2026-03-14T00:00:00.200Z\n"
        "binary_sensor.hatch,on,2026-03-14T00:00:00.300Z\n"
    )
    assert collect_series(trace) == {
        ("sensor.study_temperature_2", "temperature"): pytest.approx([21, math.nan], nan_ok=True),
        ("sensor.plug_energy_today", "energy_today"): [1.5],
        ("sensor.tank", "tank"): [40],
        ("binary_sensor.hatch", "hatch.state"): [1],
    }
    [source] = {reading.source for reading in trace}
    settings = trace.build_source_settings()[source]
    assert (settings.on_change, settings.heartbeat) == (True, math.inf)
    assert [quantity for _, _, quantity in trace.series if settings.is_passthrough(quantity)] == [
        "hatch.state",
        "energy_today",
    ]


def test_state_column_of_other_tables_stays_a_switch(read_content):
    assert collect_series(read_content("time,node,state\n1,pump,1")) == {("pump", "state"): [1]}


def test_influxdb_tables_with_different_tags(read_content):
    def format_table(index, tag_names, tags, level):
        annotations = "#group,false,false,true,false,false,true\n#default,_result,,,,,\n"
        header = ["", "result", "table", "_start", "_time", "_value", "_field", "_measurement", *tag_names]
        pairs = zip(make_times(20), make_values(20, level), strict=True)
        rows = (["", "", index, START.isoformat(), t.isoformat(), v, "temp", "air", *tags] for t, v in pairs)
        return annotations + format_csv([header, *rows]) + "\n"

    trace = read_content(
        format_table(0, ["host", "place"], ["pi", "study"], 21)
        + format_table(1, ["floor", "host", "place"], ["lower", "pi", "cellar"], 8)
    )
    assert collect_series(trace) == {
        ("pi/study", "temp"): make_values(20, 21),
        ("pi/cellar", "temp"): make_values(20, 8),
    }
    assert trace.bad_line_count == 0


def test_grafana_series_column_names_the_node(read_content):
    trace = read_content('sep=;\nSeries;Time;Value\n"study";"2026-03-14T01:00:00+01:00";21.0', quantity="t")
    assert list(trace) == [Reading(START_SECONDS, "study", {"t": 21})]


def test_grafana_scaled_units_are_converted_exactly(read_content):
    trace = read_content('"Time","Oven","Lamp"\n1,950 W,40 W\n2,1.1 kW,40 W\n3,5 mW,40 W', quantity="power")
    assert collect_series(trace)["Oven", "power"] == [950, 1100, 0.005]
    assert get_units(trace) == {"power": "W"}


def test_thingspeak_feed_is_one_node(read_content):
    trace = read_content(
        "created_at,entry_id,field1,field2,latitude,status\n2026-03-14 00:00:00 UTC,1,21.1,50,,"
    )
    assert list(trace) == [Reading(START_SECONDS, "shed", {"field1": 21.1, "field2": 50})]


def test_hobo_headings_give_offset_and_units(read_content):
    trace = read_content(
        '\ufeff"Plot Title: Store"\r\n'
        '"#","Date Time, GMT-07:00","Temp, °F (LGR S/N: 1)","RH, % (LGR S/N: 1)","Stopped (LGR S/N: 1)"\r\n'
        "1,03/14/26 12:00:00 AM,55.0,60.04,\r\n"
        "2,03/14/26 12:07:12 AM,,,Logged\r\n"
    )
    assert list(trace) == [Reading(START_SECONDS + 7 * 3600, "shed", {"rh": 60.04, "temp": 55})]
    assert get_units(trace) == {"temp": "°F", "rh": "%"}


def test_aranet_heading_gives_date_order(read_content):
    trace = read_content(
        'Time(DD/MM/YYYY H:mm:ss),Carbon dioxide(ppm),Temperature(°C)\n04/03/2026 0:00:00,"701","20.9"'
    )
    assert list(trace) == [
        Reading(START_SECONDS - 10 * 86400, "shed", {"carbon dioxide": 701, "temperature": 20.9})
    ]


def test_toa5_unit_rows_and_error_code(read_content):
    trace = read_content(
        '"TOA5","Site","CR1000","1","CR1000.Std.27","CPU:a.cr1","1","Hourly"\n'
        '"TIMESTAMP","RECORD","AirTC_Avg","Net_Tot"\n"TS","RN","Deg C","W/m^2"\n"","","Avg","Tot"\n'
        '"2026-03-14 00:00:00",0,8.8,-7999\n"2026-03-14 01:00:00",1,"NAN",-120\n'
    )
    assert collect_series(trace) == {("shed", "airtc_avg"): [8.8], ("shed", "net_tot"): [-7999, -120]}
    assert (trace.bad_line_count, get_units(trace)) == (0, {"airtc_avg": "°C", "net_tot": "W/m²"})
    assert trace.build_source_settings()["default"].ranges == {"net_tot": (-3999.5, math.inf)}


def test_error_code_among_similar_values_is_a_value(read_content):
    trace = read_content("time,node,power\n1,roof,-999\n2,barn,-1040\n3,roof,7999\n4,roof,6000")
    assert trace.build_source_settings()["default"].ranges == {}


def test_leading_station_number_names_the_node(read_content):
    trace = read_content(
        "numer_sta,date,date_insert,t,u,pres,\n99001001,20260314000000,20260314000503,279.7,mq,mq,\n"
        "99001001,20260314010000,20260314010503,279.5,80,mq,"
    )
    assert collect_series(trace) == {("99001001", "t"): [279.7, 279.5], ("99001001", "u"): [80]}
    assert trace.bad_line_count == 0


def test_intel_lab_five_days_are_read_completely(data_dir):
    path, byte_counts = data_dir / "intel-lab" / "52-motes-5-days.txt.gz", []
    trace = read_trace(path, on_progress=byte_counts.append)
    assert (len(trace), trace.warnings, sum(byte_counts)) == (476_519, [], path.stat().st_size)


def test_config_renames_and_ignores_and_its_units_take_precedence(read_content):
    source = {
        "aliases": {"cellar": "wine"},
        "ignore_nodes": ["attic"],
        "rename": {"temperature": "t"},
        "ignore": ["humidity"],
        "units": {"t": "K"},
    }
    trace = read_content(
        "time,node,temperature (°C),humidity\n1,cellar,11,60\n1,attic,24,59", {"default": source}
    )
    assert list(trace) == [Reading(1, "wine", {"t": 11})]
    assert (trace.drops, get_units(trace)) == ({"ignored by the config": 3}, {"t": "K"})


def test_source_option_selects_the_settings(read_content):
    sources = {"barn": {"topics": ["barn/{node}"], "aliases": {"a": "b"}}}
    assert list(read_content("time,node,v\n1,a,2", sources, source="barn")) == [
        Reading(1, "b", {"v": 2}, "barn")
    ]
    assert (
        read_content("time,node,v\n1,a,2", sources)
        .build_source_settings()["default"]
        .is_passthrough("energy")
    )


def save_workbook(**rows_by_sheet):
    workbook, file = Workbook(write_only=True), io.BytesIO()
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(file)
    return file.getvalue()


def test_workbook_cells_keep_their_types(read_content):
    midnight = START.replace(tzinfo=None)
    content = save_workbook(
        log=[
            ["Cold store"],
            [],
            ["time", "node", "v"],
            [midnight, "007", 1.234],
            [midnight.replace(hour=1), 7, None, None],
        ],
        second=[
            ["date", "time", "v"],
            [date(2026, 3, 14), time(0, 1), 5],
            [datetime.fromisoformat("2026-03-14"), time(0, 2), 6],
        ],
    )
    assert list(read_content(content)) == [Reading(START_SECONDS, "007", {"v": 1.234})]
    assert [reading.time - START_SECONDS for reading in read_content(content, sheet="second")] == [60, 120]
    assert "--sheet selects another: 'second'" in get_warnings(read_content(content))
    with pytest.raises(InputError, match="--sheet selects another: 'log'"):
        read_content(save_workbook(cover=[["Cold store"]], log=[["time", "v"], [1, 2]]))
    with pytest.raises(InputError, match="did you mean 'second'"):
        read_content(content, sheet="secnd")


def test_unreadable_archive_is_rejected_with_its_cause(read_content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("log.csv", "time,v\n1,2")
    for content in (file.getvalue(), b"\xd0\xcf\x11\xe0" + bytes(100)):
        with pytest.raises(InputError, match="an archive or a workbook"):
            read_content(content)


MESSAGES = [
    ("sensors/study", '{"temperature": 21.5}'),
    ("sensors/cold room/humidity", "50"),
    ("zigbee2mqtt/Hall way", '{\n  "temperature": 19\n}'),
    ("telegraf/x", "air,node=loft t=3.5"),
]
LOG_FORMATS = {
    "%I %t %p": lambda topic, payload: f"2026-03-14T01:00:00+0100 {topic} {payload}",
    "%U %t %p": lambda topic, payload: f"{START_SECONDS:.9f} {topic} {payload}",
    "%j": lambda topic, payload: json.dumps(
        {"tst": "2026-03-14T01:00:00.000000Z+0100", "topic": topic, "payload": payload}
    ),
}


@pytest.mark.parametrize("log_format", LOG_FORMATS)
def test_mqtt_log_is_read_through_the_presets(read_content, log_format):
    lines = [LOG_FORMATS[log_format](*message) for message in [*MESSAGES, ("sensors/study", "{oops")]]
    trace = read_content(gzip.compress("\r\n".join(lines).encode()))
    assert [(reading.time, reading.source, reading.node, *reading.values.values()) for reading in trace] == [
        (START_SECONDS, "zigbee2mqtt", "Hall way", 19),
        (START_SECONDS, "default", "cold room", 50),
        (START_SECONDS, "influx", "loft", 3.5),
        (START_SECONDS, "default", "study", 21.5),
    ]
    assert trace.bad_line_count == 1


def test_mqtt_log_without_arrival_times_needs_device_times(read_content):
    assert list(read_content('sensors/a {"time": 1773446400, "v": 1}')) == [
        Reading(START_SECONDS, "a", {"v": 1})
    ]
    with pytest.raises(InputError, match="mosquitto_sub -F '%I %t %p'"):
        read_content('sensors/a {"v": 1}')


def test_mqtt_log_notices_are_ordered_among_the_batches(read_content):
    trace = read_content(
        '1773446400 zigbee2mqtt/a {"temperature": 1}\n'
        '1773446460 zigbee2mqtt/a/availability {"state": "offline"}\n'
        '1773446520 zigbee2mqtt/a {"temperature": 2}\n'
    )
    before, notice, after = trace.iter_inputs()
    assert (before.values.tolist(), after.values.tolist()) == ([1], [2])
    assert notice == Availability(1773446460, "zigbee2mqtt", "a", False)


def test_intel_lab_rows_with_absent_fields(read_content):
    trace = read_content(
        "2004-03-04 00:00:57.05 7 1 20.5 35.25  2.5\r\n"
        "2004-03-04 00:00:26.983691 6 2 20.25   \r\n"
        "2004-03-04 00:01:00 7 2  36.5 46.5 2.25\r\n"
        "2004-03-04 00:01:30.5 8     \r\n"
        "2004-03-04 00:01:31.5 8 3    \r\n"
    )
    assert list(trace) == [
        Reading(1078358426.983691, "2", {"temperature": 20.25}),
        Reading(1078358457.05, "1", {"temperature": 20.5, "humidity": 35.25, "voltage": 2.5}),
        Reading(1078358460, "2", {"humidity": 36.5, "light": 46.5, "voltage": 2.25}),
    ]
    assert "1 bad line\n  line 4: node: the name is empty" in get_warnings(trace)
