import pytest

from sinknode.sources.config import load_sources
from sinknode.traces.reader import TraceFormat, open_trace_files, read_trace


@pytest.fixture
def write_file(tmp_path):
    def write(content, name="shed.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read_content(write_file):
    """Return a function that reads one file's content, or a dict of contents by file name, as a trace."""

    def read(content, sources=None, **options):
        contents = content if isinstance(content, dict) else {"shed.csv": content}
        paths = [write_file(file_content, name) for name, file_content in contents.items()]
        trace_format = TraceFormat(**options)
        files = open_trace_files(paths, trace_format)
        return read_trace(files, trace_format, sources=sources and load_sources(sources))

    return read
