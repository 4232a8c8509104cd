"""Assembles the HTML, CSS and JavaScript into one document that loads no external resources."""

import base64
import hashlib
from importlib.resources import files
from string import Template

import msgspec

SCRIPTS = (
    *("common.js", "format.js", "axes.js", "data.js", "selection.js", "gestures.js", "chart.js"),
    *("node-panel.js", "incidents.js", "nodes.js", "table.js", "search.js", "main.js"),
)


def render_page(report: object = None) -> bytes:
    """Return the live page or, if `report` is given, a page that embeds it as JSON and needs no server."""
    style = _read_static_file("page.css")
    script = "\n".join(map(_read_static_file, SCRIPTS))
    policy = (
        f"default-src 'none'; style-src '{_compute_hash_source(style)}'; "
        f"script-src '{_compute_hash_source(script)}'; connect-src 'self'; img-src data:; base-uri 'none'"
    )
    # Escaping "<" prevents a node name from closing the <script> element that holds the data.
    data = msgspec.json.encode(report).decode().replace("<", "\\u003c")
    template = Template(_read_static_file("page.html"))
    return template.substitute(policy=policy, style=style, script=script, data=data).encode()


def _read_static_file(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text("utf-8")


def _compute_hash_source(text: str) -> str:
    """Return the Content-Security-Policy source expression that allows `text` as an inline element."""
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
