"""A model directory: ONNX files, and a manifest with the checksum and provenance of each."""

import hashlib
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec

from sinknode.errors import InputError
from sinknode.files import open_atomic

BUNDLED_MODEL_DIRECTORY = Path(__file__).parent
MANIFEST, PIPELINE_FILE, CAUSES_FILE = "manifest.json", "pipeline.onnx", "causes.onnx"
FORMAT_VERSION = 2
"""Stands for the inputs and outputs of the graphs. Features and state are internal to a graph."""


class ManifestEntry(msgspec.Struct):
    sha256: str
    provenance: dict[str, Any]


class Manifest(msgspec.Struct):
    format: int
    files: dict[str, ManifestEntry]


def read_format_version(directory: Path) -> int:
    return _decode_manifest(directory).format


def read_manifest(directory: Path) -> Manifest:
    """Return the manifest in the current format.

    Of a format-1 directory only the cause classifier is kept, beside the bundled pipeline.
    """
    manifest = _decode_manifest(directory)
    if manifest.format == FORMAT_VERSION:
        return manifest
    causes = {name: entry for name, entry in manifest.files.items() if name == CAUSES_FILE}
    pipeline = _decode_manifest(BUNDLED_MODEL_DIRECTORY).files[PIPELINE_FILE]
    return Manifest(FORMAT_VERSION, {PIPELINE_FILE: pipeline} | causes)


def read_files(directory: Path) -> dict[str, bytes]:
    """Return the contents of each file of `read_manifest`, verified against its checksum."""
    files, stored_names = {}, _decode_manifest(directory).files
    for name, entry in read_manifest(directory).files.items():
        path = (directory if name in stored_names else BUNDLED_MODEL_DIRECTORY) / name
        if path.name != name or not path.is_file():
            raise InputError(f"the models in {directory} are incomplete: {name} does not exist")
        files[name] = path.read_bytes()
        if hashlib.sha256(files[name]).hexdigest() != entry.sha256:
            raise InputError(f"{path} is damaged: its checksum differs from the one in {MANIFEST}")
    return files


def write_models(
    directory: Path, base: Path | None, files: dict[str, bytes], provenance: dict[str, Any]
) -> None:
    """Write the models of `base`, by default the bundled ones, with `files` in place of their own."""
    if (directory / MANIFEST).exists() and read_format_version(directory) != FORMAT_VERSION:
        raise InputError(f"{directory} holds format-1 models, which are never modified; choose another --out")
    base = base or BUNDLED_MODEL_DIRECTORY
    manifest, contents = read_manifest(base), read_files(base) | files
    manifest.files |= {
        name: ManifestEntry(hashlib.sha256(blob).hexdigest(), provenance) for name, blob in files.items()
    }
    contents[MANIFEST] = msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write models to {directory}: {error.strerror}") from error
    # No file is replaced until all are written. The stack closes the manifest last.
    with ExitStack() as stack:
        for name, blob in reversed(contents.items()):
            file = stack.enter_context(open_atomic(directory / name))
            file.write(blob)
            file.flush()


def _decode_manifest(directory: Path) -> Manifest:
    try:
        manifest = msgspec.json.decode((directory / MANIFEST).read_bytes(), type=Manifest)
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"{directory} is not a model directory: cannot read {MANIFEST}: {error}") from error
    if not 1 <= manifest.format <= FORMAT_VERSION:
        raise InputError(
            f"the models in {directory} have format {manifest.format}; expected 1 to {FORMAT_VERSION}"
        )
    return manifest
