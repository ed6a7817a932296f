"""From the paths that a person gave to the text in them."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from healer.errors import InputError
from healer.model.text import decode

LARGEST_FILE = 256_000_000  # after decompression
_GZIP = b"\x1f\x8b"
_DATA_SUFFIXES = {".json", ".jsonl", ".ndjson", ".yaml", ".yml"}
_OTHER_SUFFIXES = {".md", ".rst", ".html", ".log", ".sh", ".ps1", ".py", ".tar", ".tgz", ".zip"}
_MARKERS = re.compile(rb'(apiVersion|Reservations|InstanceId|vmId)"? ?:|/subscriptions/|healer-snapshot')
_SNIFFED = 64_000


@dataclass(frozen=True)
class File:
    name: str
    text: str
    in_folder: bool = False


def read_files(paths: Sequence[str], skipped: list[str]) -> Iterator[File]:
    """Each file once, however often it is named. What a folder holds besides goes into `skipped`."""
    seen: set[str] = set()
    for given in dict.fromkeys(paths):
        if given == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError("standard input: nothing is piped in")
            yield File("standard input", _text("standard input", sys.stdin.buffer.read(LARGEST_FILE + 1)))
            continue
        try:
            is_folder = os.path.isdir(given)
            for path in _walk(Path(given), skipped) if is_folder else [Path(given)]:
                if (real := os.path.realpath(path)) not in seen:
                    seen.add(real)
                    yield File(str(path), _text(str(path), _read(path)), is_folder)
        except OSError as error:
            raise InputError(f"{error.filename or given}: cannot read it: {error.strerror}") from None


def _walk(folder: Path, skipped: list[str]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        is_hidden = path.name.startswith(".") or path.name == "__MACOSX"
        if not is_hidden and path.is_dir() and not path.is_symlink():
            yield from _walk(path, skipped)
        elif not is_hidden and _may_be_a_dump(path):
            yield path
        else:
            skipped.append(str(path))


def _may_be_a_dump(path: Path) -> bool:
    """By its name where that says so, and else by its first bytes: people also save to nodes.txt."""
    name = Path(path.name.lower().removesuffix(".gz"))
    if name.suffix in _OTHER_SUFFIXES or name.stem == "readme" or (path.exists() and not path.is_file()):
        return False
    if name.suffix in _DATA_SUFFIXES:
        return True
    with path.open("rb") as file:
        head = file.read(_SNIFFED)
    if head.startswith(_GZIP):
        try:
            head = zlib.decompressobj(wbits=31).decompress(head, _SNIFFED)
        except zlib.error:
            return True  # reading it says what is wrong
    return bool(_MARKERS.search(head.replace(b"\0", b"")))


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size > LARGEST_FILE:
            raise _too_large(str(path))
        return file.read(LARGEST_FILE + 1)


def _text(name: str, data: bytes) -> str:
    if data.startswith(_GZIP) and len(data) <= LARGEST_FILE:
        data = _unzipped(name, data)
    if len(data) > LARGEST_FILE:
        raise _too_large(name)
    if data.startswith(b"PK\x03\x04") or data[257:262] == b"ustar":
        raise InputError(f"{name}: byte 0: this is an archive. Unpack it, and name the folder.")
    try:
        text = decode(data)
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: byte {error.start}: it is not text, or is cut off within a character") from None
    # Files that were joined keep a byte-order mark each, and PowerShell can double the carriage returns.
    return re.sub(r"\r+\n|\r", "\n", text).replace("\ufeff", "")


def _unzipped(name: str, data: bytes) -> bytes:
    packed = io.BytesIO(data)
    try:
        with gzip.GzipFile(fileobj=packed) as file:
            return file.read(LARGEST_FILE + 1)
    except EOFError:
        raise InputError(f"{name}: byte {len(data)}: the compressed data is cut off here") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{name}: at or before byte {packed.tell()}: damaged compressed data ({error})") from None


def _too_large(name: str) -> InputError:
    return InputError(
        f"{name}: byte {LARGEST_FILE}: it goes past the limit of {LARGEST_FILE // 1_000_000} MB a file, uncompressed. "
        "Save each kind to a file of its own, or use `healer snapshot`."
    )
