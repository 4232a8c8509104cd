"""Headless Chromium, and helpers that drive a page with real input events."""

import os
import shutil

from support.polling import wait_until, wait_until_equal

BINARY, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--lang=en-US",
    # One renderer process for all navigations, which nearly halves the CPU time of a test.
    "--disable-site-isolation-trials",
    "--disable-features=BackForwardCache,RenderDocument,SpareRendererForSitePerProcess",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def start_chromium():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = BINARY
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in _FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(DRIVER))


class BrowserPage:
    def __init__(self, driver):
        self.driver = driver

    def open(self, url, *, is_phone=False, zone="UTC"):
        width, height = (360, 740) if is_phone else (1280, 900)
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": is_phone}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        self.driver.execute_cdp_cmd(
            "Emulation.setTouchEmulationEnabled", {"enabled": is_phone, "maxTouchPoints": 2}
        )
        self.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": zone})
        self.driver.get("about:blank")
        self.driver.get(url)

    def query(self, selector, expression="e.textContent"):
        """Return the JavaScript `expression` for each element `e` that matches `selector`."""
        script = f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})"
        return self.driver.execute_script(script, selector)

    def assert_query(self, selector, expected, expression="e.textContent"):
        wait_until_equal(lambda: self.query(selector, expression), expected, timeout=30)

    def find_element(self, selector, text=None):
        """Wait for the first element that matches `selector` and has exactly `text`, if that is given."""
        texts = wait_until(
            lambda: (texts := self.query(selector)) and (text is None or text in texts) and texts
        )
        return self.driver.find_elements("css selector", selector)[0 if text is None else texts.index(text)]

    def click(self, selector, text=None):
        self.find_element(selector, text).click()

    def get_chart_point(self, fraction):
        """Return the viewport x and y at `fraction` of the first chart's time axis, scrolled into view."""
        self.find_element("figure > svg")
        return self.driver.execute_script(
            """
            const svg = document.querySelector("figure > svg");
            svg.scrollIntoView({ block: "nearest" });
            const { left, top, width, height } = svg.getBoundingClientRect();
            const x = left + PLOT.left + arguments[0] * (width - PLOT.left - PLOT.right);
            return { x, y: top + height / 2 };
            """,
            fraction,
        )

    def send_mouse_event(self, event_type, point, **fields):
        self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", {"type": event_type, **point, **fields})

    def drag_mouse(self, start_fraction, end_fraction):
        start, end = self.get_chart_point(start_fraction), self.get_chart_point(end_fraction)
        self.send_mouse_event("mousePressed", start, button="left", clickCount=1)
        self.send_mouse_event("mouseMoved", end, button="left", buttons=1)
        self.send_mouse_event("mouseReleased", end, button="left", clickCount=1)

    def touch_chart(self, *steps):
        """Touch the first chart. Each step lists the fingers' positions as fractions of the time axis."""
        for index, fractions in enumerate([*steps, []]):
            points = [self.get_chart_point(fraction) | {"id": id} for id, fraction in enumerate(fractions)]
            event_type = "touchStart" if index == 0 else "touchMove" if points else "touchEnd"
            self.driver.execute_cdp_cmd(
                "Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points}
            )

    def read_console_errors(self):
        """Return the messages logged since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser")]
