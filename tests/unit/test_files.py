from pathlib import Path

import pytest

from sinknode.errors import InputError
from sinknode.files import open_atomic


def test_interrupted_write_leaves_only_the_previous_file(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("previous")

    def write_and_interrupt():
        with open_atomic(path) as file:
            file.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_and_interrupt()
    assert [(entry, entry.read_text()) for entry in tmp_path.iterdir()] == [(path, "previous")]


def test_replaced_file_keeps_its_mode_and_its_symlinks(tmp_path):
    path, link = tmp_path / "out.csv", tmp_path / "latest.csv"
    path.touch(0o600)
    link.symlink_to(path)
    with open_atomic(link) as file:
        file.write(b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777, link.is_symlink()) == ("new", 0o600, True)


def test_error_names_unwritable_path(tmp_path):
    with (
        pytest.raises(InputError, match=r"cannot write .*nowhere"),
        open_atomic(tmp_path / "nowhere" / "out.csv"),
    ):
        pass


@pytest.mark.parametrize("directory", ["/dev/fd", "/proc/self/fd"])
def test_descriptor_path_is_written_at_the_descriptors_offset(tmp_path, directory):
    path = tmp_path / "out.csv"
    with path.open("wb", buffering=0) as redirected_file:
        redirected_file.write(b"before,")
        with open_atomic(Path(directory, str(redirected_file.fileno()))) as file:
            file.write(b"output,")
        redirected_file.write(b"after")
    assert path.read_text() == "before,output,after"
