"""From the paths that a person gave to the text in them: files, folders, archives and standard input."""

import gzip
import io
import os
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO

from healer.errors import InputError
from healer.model import karpenter_log
from healer.model.text import decode

LARGEST_FILE = 256_000_000  # after decompression, and for all that is read from one archive
_MOST_INFLATED = 250  # times; dumps shrink some twentyfold
_MOST_BRACKETS = 4_000_000
_MOST_COMMAS = 12_000_000  # each costs memory, however few bytes it takes
_DATA_SUFFIXES = {".json", ".jsonl", ".ndjson", ".yaml", ".yml"}
_OTHER_SUFFIXES = {".md", ".rst", ".html", ".sh", ".ps1", ".py"}
_MARKERS = re.compile(r'(apiVersion|Reservations|InstanceId|vmId)"? ?:|/subscriptions/|healer-snapshot')
_DAMAGE = (EOFError, OSError, zlib.error, tarfile.TarError, zipfile.BadZipFile, RuntimeError)


@dataclass(frozen=True)
class File:
    name: str
    text: str
    in_folder: bool = False


class _Room:
    """How much may still be unpacked from one file. What is packed inside it takes from the same room."""

    def __init__(self, name: str, packed: bytes) -> None:
        self._name = name
        self._size = min(LARGEST_FILE, max(len(packed) * _MOST_INFLATED, 20_000_000))
        self._left = self._size

    def read(self, file: IO[bytes] | gzip.GzipFile) -> bytes:
        data = file.read(self._left + 1)
        self._left -= len(data)
        if self._left < 0:
            raise self.exceeded()
        return data

    def exceeded(self) -> InputError:
        return InputError(
            f"{self._name}: byte {self._size}: it goes past the limit of {self._size // 1_000_000} MB for this file, "
            "uncompressed. Unpack it, or save each kind in a file of its own."
        )


def read_files(paths: Sequence[str], skipped: list[str]) -> Iterator[File]:
    """Each file once, however often it is named. What a folder or archive holds besides goes into `skipped`."""
    seen: set[str] = set()
    for given in dict.fromkeys(paths):
        if given == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError("standard input: nothing is piped in")
            yield from _unpacked("standard input", sys.stdin.buffer.read(LARGEST_FILE + 1), None, skipped)
            continue
        try:
            is_folder = os.path.isdir(given)
            for path in sorted(Path(given).rglob("*")) if is_folder else [Path(given)]:
                inner = path.relative_to(given) if is_folder else None
                if inner and not path.is_dir() and (_is_foreign(inner) or (path.exists() and not path.is_file())):
                    skipped.append(str(path))
                elif not path.is_dir() and (real := os.path.realpath(path)) not in seen:
                    seen.add(real)
                    yield from _read(path, inner, skipped)
        except OSError as error:
            raise InputError(f"{error.filename or given}: cannot read it: {error.strerror}") from None


def _read(path: Path, inner: PurePath | None, skipped: list[str]) -> Iterator[File]:
    try:
        with path.open("rb") as file:
            yield from _unpacked(str(path), file.read(LARGEST_FILE + 1), inner, skipped)
    except (InputError, OSError) as error:
        if inner is None:
            raise
        skipped.append(f"{path} ({getattr(error, 'strerror', None) or str(error).rpartition(': ')[2]})")


def _is_foreign(inner: PurePath) -> bool:
    is_hidden = any(part.startswith(".") or part == "__MACOSX" for part in inner.parts)
    return is_hidden or _suffix(inner) in _OTHER_SUFFIXES or inner.stem.lower() == "readme"


def _may_be_of_use(inner: PurePath, beginning: str) -> bool:
    is_a_dump = _suffix(inner) in _DATA_SUFFIXES or (_suffix(inner) != ".log" and _MARKERS.search(beginning))
    return bool(is_a_dump or karpenter_log.SIGN.search(beginning))


def _suffix(path: PurePath) -> str:
    return PurePath(path.name.lower().removesuffix(".gz")).suffix


def _unpacked(
    name: str, data: bytes, inner: PurePath | None, skipped: list[str], shared: _Room | None = None
) -> Iterator[File]:
    """`inner` is its place in a folder. There, a file's name or its first bytes must say that it is a dump."""
    room = _Room(name, data)
    try:
        if data.startswith(b"\x1f\x8b"):
            data = (shared or _Room(name, data)).read(gzip.GzipFile(fileobj=io.BytesIO(data)))
        elif len(data) > LARGEST_FILE:
            raise room.exceeded()
        is_archive = data.startswith(b"PK\x03\x04") or data[257:262] == b"ustar"
        members = list(_members(name, data, room, skipped)) if is_archive and not inner else None
    except EOFError:
        raise InputError(f"{name}: byte {len(data)}: the compressed data is cut off here") from None
    except _DAMAGE as error:
        raise InputError(f"{name}: at or before byte {len(data)}: damaged compressed data ({error})") from None
    if members is not None:
        for member, content in members:
            yield from _unpacked(f"{name}/{member}", content, member, skipped, room)
    elif inner and (is_archive or not _may_be_of_use(inner, decode(data[:64_000]))):
        skipped.append(name)
    elif data.count(b"{") + data.count(b"[") > _MOST_BRACKETS or data.count(b",") > _MOST_COMMAS:
        raise InputError(f"{name}: byte 0: it holds too many values to read. Save each kind in a file of its own.")
    else:  # files that were joined keep a byte-order mark each, and PowerShell can double the carriage returns
        yield File(name, re.sub(r"\r+\n?", "\n", decode(data)).replace("\ufeff", ""), inner is not None)


def _members(name: str, data: bytes, room: _Room, skipped: list[str]) -> Iterator[tuple[PurePath, bytes]]:
    """Read in memory: nothing is written, so no member's path can lead anywhere."""
    if data.startswith(b"PK"):
        zipped = zipfile.ZipFile(io.BytesIO(data))
        found = ((each.filename, zipped.open(each)) for each in zipped.infolist() if not each.is_dir())
    else:
        tar = tarfile.open(fileobj=io.BytesIO(data), mode="r:")  # noqa: SIM115
        found = ((each.name, file) for each in tar if each.isfile() and (file := tar.extractfile(each)))
    for member, file in found:
        # A bundle has every pod's log, and they would use up its room.
        is_anothers_log = _suffix(PurePath(member)) == ".log" and "karpenter" not in member.lower()
        if is_anothers_log or _is_foreign(PurePath(member)):
            skipped.append(f"{name}/{member}")
            continue
        yield PurePath(member), room.read(file)
