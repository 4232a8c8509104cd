from sinknode.records import Reading, ReadingBatch


def test_batch_round_trips_readings():
    readings = [
        Reading(1.0, "a", {"t": 1.0, "h": 2.0}),
        Reading(1.0, "a", {"t": 3.0}),
        Reading(1.0, "a", {"h": 4.0}, "other"),
        Reading(2.0, "a", {"t": 5.0}, "other"),
    ]
    batch = ReadingBatch.from_readings(readings)
    assert list(batch.iter_readings()) == readings
    assert list(batch[3:].iter_readings()) == readings[2:]
