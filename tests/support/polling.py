import socket
import time


def wait_until(condition, timeout=60.0, interval=0.02):
    """Poll until `condition()` is truthy, and return that value."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {timeout} s")
        time.sleep(interval)
    return result


def wait_until_equal(get_value, expected, timeout=60.0):
    """Poll until `get_value()` equals `expected`. After `timeout` seconds, fail with both values."""
    try:
        wait_until(lambda: get_value() == expected, timeout)
    except TimeoutError:
        actual = get_value()
        assert actual == expected, f"expected {expected!r}, got {actual!r}"


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
