import os
from contextlib import closing

import click
import pytest
from click.testing import CliRunner

from sinknode.cli.gateway_options import state_options
from sinknode.storage.database import Store
from sinknode.times import DAY_SECONDS


@click.command()
@state_options
def print_directory(state_directory):
    click.echo(state_directory.name, nl=False)


@pytest.fixture
def create_store(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)

    def create(name, modified_day=0):
        directory = tmp_path / "sinknode" / name
        directory.mkdir(parents=True)
        with closing(Store(directory)) as store:
            store.migrate()
        os.utime(store.path, (modified_day * DAY_SECONDS,) * 2)
        return directory

    return create


def test_state_options_select_replay_if_there_is_no_live_store(create_store):
    directory = create_store("barn.replay")
    result = CliRunner().invoke(print_directory, ["--site", "barn"])
    assert (result.stdout, str(directory) in result.stderr) == ("barn.replay", True)


@pytest.mark.parametrize(("replay_day", "has_note"), [(20, True), (9.5, True), (8, False)])
def test_state_options_select_live_store_and_name_a_recent_replay(create_store, replay_day, has_note):
    create_store("default", 10)
    directory = create_store("default.replay", replay_day)
    result = CliRunner().invoke(print_directory)
    assert (result.stdout, f"--state-dir {directory}" in result.stderr) == ("default", has_note)


def test_state_options_never_replace_an_explicit_directory(create_store):
    directory = create_store("default.replay").with_name("default")
    result = CliRunner().invoke(print_directory, ["--state-dir", str(directory)])
    assert (result.stdout, result.stderr) == ("default", "")
