"""Cleans sensor readings, fills their gaps and detects incidents. docs/python.md describes this interface."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sinknode.api.batch import TraceResult, TraceWarning, clean_trace
    from sinknode.api.stream import CleanValue, StreamCleaner, StreamResult
    from sinknode.errors import InputError
    from sinknode.records import IncidentMessage, Reading

__all__ = [
    "CleanValue",
    "IncidentMessage",
    "InputError",
    "Reading",
    "StreamCleaner",
    "StreamResult",
    "TraceResult",
    "TraceWarning",
    "clean_trace",
]

if not TYPE_CHECKING:
    # Deferred, so that each command imports only what it uses.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        modules = map(
            import_module,
            ("sinknode.errors", "sinknode.records", "sinknode.api.stream", "sinknode.api.batch"),
        )
        return next(getattr(module, name) for module in modules if hasattr(module, name))

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
