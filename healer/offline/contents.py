"""Telling what each value in a file is, and gathering it with its like."""

import re
from dataclasses import dataclass, field
from pathlib import PurePath

from healer.clouds.dumps import dump_formats
from healer.errors import InputError
from healer.kube.wire import Json
from healer.model import karpenter_log
from healer.model.karpenter_log import LogErrors
from healer.model.snapshot import Kind
from healer.model.text import join_names, printable, shorten
from healer.offline import kubectl
from healer.offline.documents import EXPECTED, Document, split
from healer.offline.files import File
from healer.offline.instances import Instances
from healer.offline.kubectl import Objects
from healer.store.snapshots import Saved, decode_snapshot, is_snapshot

_DEEPEST_ARRAY = 4  # --query 'Reservations[*].Instances[*]' nests two
# `kubectl cluster-info dump` prints every container's log between its lists.
_BLOCK_OF_A_LOG = re.compile(r"==== START logs for (.*?)(?:==== END logs for |\Z)", re.DOTALL)


class _ForeignError(ValueError):
    """A file that is whole, but nothing that these commands print. A support bundle is full of them."""


@dataclass
class Contents:
    objects: Objects = field(default_factory=Objects)
    instances: Instances = field(default_factory=Instances)
    snapshots: list[tuple[str, Saved]] = field(default_factory=list)
    dumps: list[str] = field(default_factory=list)  # the files that hold anything else of use
    failed_commands: dict[str, str] = field(default_factory=dict)  # by file
    skipped: list[str] = field(default_factory=list)
    log: LogErrors | None = None

    def add(self, file: File) -> None:
        try:
            self._add_file(file)
        except InputError as error:
            if not file.in_folder:
                raise
            self.skipped.append(f"{file.name} ({shorten(str(error).removeprefix(file.name).strip(': '), 90)})")

    def _add_file(self, file: File) -> None:
        if karpenter_log.SIGN.search(file.text):
            self.log = self.log or LogErrors()
            blocks = _BLOCK_OF_A_LOG.findall(file.text)
            for text in blocks or [file.text]:
                self.log.add(text.splitlines() if karpenter_log.SIGN.search(text) else ())
            if not blocks:
                return
        documents, failures = split(file)
        # Before anything is taken from it: half a list would make the other half look absent.
        if cut := next((each for each in documents if _is_cut_off(each.value)), None):
            raise InputError(f"{file.name}: line {cut.last_line}: the list is cut off here. Save it again.")
        is_of_use = False
        has_snapshot = False
        for document in documents:
            place = f"{file.name}: line {document.line}"
            if is_snapshot(document.value):
                self.snapshots.append((file.name, decode_snapshot(document.value, place)))
                has_snapshot = True
                continue
            try:
                is_of_use |= self._add(_with_kind(document.value, file), printable(place))
            except ValueError as error:
                if file.in_folder and isinstance(error, _ForeignError):
                    continue
                raise InputError(f"{place}: {printable(shorten(str(error)))}. {EXPECTED}") from None
        if failures:
            self.failed_commands[printable(file.name)] = failures[0]
        elif all(map(_is_empty_list, documents)):
            self.objects.given |= _kinds_named_by(file)
        if is_of_use:
            self.dumps.append(file.name)
        elif file.in_folder and not has_snapshot:
            self.skipped.append(file.name)
        elif not has_snapshot:
            raise InputError(f"{file.name}: line {documents[0].line}: it holds no kind of object that healer reads")

    def _add(self, value: object, place: str, depth: int = 0) -> bool:
        """Whether it was of use. Raises ValueError where it is nothing that these commands print."""
        if isinstance(value, list) and depth < _DEEPEST_ARRAY:
            used = [self._add(item, place, depth + 1) for item in value]
            return any(used) or not value
        if not isinstance(value, dict):
            raise _ForeignError(f"expected whole objects, and found {shorten(repr(value), 40)}")
        for cloud, dumps in dump_formats().items():
            if (instances := dumps.instances_in(value)) is not None:
                for instance in instances:
                    self.instances.add(cloud, instance if isinstance(instance, dict) else {}, place)
                return True
            if isinstance(value.get(dumps.page_key), list):
                return self._add(value[dumps.page_key], place, depth + 1)
        if kubectl.is_list(value):
            return self.objects.add_list(value, place)
        if kubectl.is_object(value) and value["kind"] != "Status" and {"metadata", "apiVersion"} & set(value):
            return self.objects.add(value, place)
        raise (ValueError if value.get("kind") == "Status" else _ForeignError)(_what_it_is(value))


def _with_kind(value: object, file: File) -> object:
    """A support bundle's lists may not say what they hold. The name of the file or its folder does."""
    if not isinstance(value, dict) or "kind" in value or "items" not in value or "apiVersion" in value:
        return value
    path = PurePath(file.name)
    names = [name.replace("-", "").lower() for name in (path.name.partition(".")[0], path.parent.name)]
    kind = next((kind for name in names for kind in kubectl.GROUPS if name == f"{kind.lower()}s"), None)
    return value | {"kind": f"{kind}List"} if kind else value


def _what_it_is(value: Json) -> str:
    if value.get("kind") == "Status":
        return f"this is an error from the API server ({value.get('message')})"
    if "schemaVersion" in value and {"findings", "reports"} & set(value):
        return "this is a report, which cannot be replayed"
    return f"this is not a dump: its keys are {join_names(map(str, value), 5) or 'none'}"


def _is_cut_off(value: object) -> bool:
    """YAML that stops short is still YAML. But kubectl and aws sort their keys, so the last ones are known."""
    if not isinstance(value, dict):
        return False
    if "items" in value and "apiVersion" in value:
        return not kubectl.is_list(value)
    reservations = value.get("Reservations")
    if not isinstance(reservations, list) or len(reservations) < 2:
        return False
    *others, last = (isinstance(each, dict) and "ReservationId" in each for each in reservations)
    return all(others) and not last


def _is_empty_list(document: Document) -> bool:
    return isinstance(document.value, dict) and document.value.get("kind") == "List" and not document.value.get("items")


def _kinds_named_by(file: File) -> set[Kind]:
    """kubectl's empty List does not say what it is a list of. The file's name often does."""
    words = re.split(r"[^a-z]+", PurePath(file.name).name.lower())
    named = {kind for kind in Kind if kind in words}
    return named if len(named) == 1 else set()
