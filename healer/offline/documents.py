"""From a file's text to the JSON or YAML values in it, past whatever the terminal added."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from healer.errors import InputError
from healer.model.text import printable, shorten
from healer.offline.files import File
from healer.yamls import YamlError, yaml_documents

LARGEST_YAML = 64_000_000  # it reads many times slower than JSON
EXPECTED = (
    "healer reads its own snapshots, `kubectl get -o json` or `-o yaml`, `aws ec2 describe-instances` "
    "and `az vm list`, and beside those, Karpenter's log."
)

# What kubectl, aws and az write to standard error, and a ticket's code fence. No line of their data starts this way.
_FAILURE = r"(?:aws: \[ERROR\]|error|Error|ERROR):|Error from server|An error occurred|Unable to connect|The connection"
_REMARK = r"(?i:warning|warn|info|note|notice|debug):|[IWEF][0-9]{4} [0-9:.]+ |No resources found|```"
_CHATTER = re.compile(rf"^(?:\x1b\[[0-9;]*m)*(?:(?P<failure>{_FAILURE})|{_REMARK}).*", re.MULTILINE)
_START = re.compile(
    r"""^(?:[ \t]*(?P<json>\{|\[\s*(?:[\[\]{"]|\Z))|---|-[ \n]|["']?[A-Za-z]\w*["']?:(?:[ \t]|$))""", re.MULTILINE
)
_DESCRIBED = re.compile(r"^Name: {2,}\S+\s*\n(?:.*\n){0,12}?Labels: {2,}", re.MULTILINE)
_LONGEST_PREAMBLE = 100  # lines
_TOP_LEVEL = re.compile(r"^(?:(?P<break>---)(?=\s|\Z)|(?P<key>[A-Za-z]+):)", re.MULTILINE)
_NO_BREAK = "\N{NO-BREAK SPACE}"  # pasted from a web page
_SPACE = re.compile(r"\s*")


@dataclass(frozen=True)
class Document:
    line: int
    last_line: int
    value: object


def split(file: File) -> tuple[list[Document], list[str]]:
    """Return a file's values, and the error messages that were saved along with them."""
    failures: list[str] = []

    def blank(line: re.Match[str]) -> str:
        failures.extend([shorten(line[0])] if line["failure"] else [])
        return ""

    if described := _DESCRIBED.search(file.text[:20_000]):
        raise InputError(
            f"{file.name}: line {file.text.count(chr(10), 0, described.start()) + 1}: this is the output of "
            "`kubectl describe`, which leaves too much out. "
            "Run `kubectl get` with `-o json` on the same objects instead."
        )
    text = _CHATTER.sub(blank, "".join(_without_logs(file.text)))
    start = _START.search(text.replace(_NO_BREAK, " "))
    if start is None or text.count("\n", 0, start.start()) > _LONGEST_PREAMBLE:
        raise _no_data(file)
    text = "\n" * text.count("\n", 0, start.start()) + text[start.start() :]  # line numbers stay true
    documents = list(_json(file.name, text) if start["json"] else _yaml(file.name, text.replace(_NO_BREAK, " ")))
    if not documents:
        raise _no_data(file)
    return documents, failures


def _without_logs(text: str) -> Iterator[str]:
    """`kubectl cluster-info dump` prints every container's log between its lists."""
    first, *blocks = text.split("==== START logs for ")
    yield first
    for block in blocks:
        log, _, rest = block.rpartition("==== END logs for ")
        yield "\n" * (log.count("\n") + 1) + rest.partition("\n")[2] if log else ""


def _no_data(file: File) -> InputError:
    first = file.text.lstrip()[:200].partition("\n")[0]
    if not first:
        return InputError(f"{file.name}: line 1: it is empty. The command that was to write it may have failed.")
    advice = "It looks like a table: save it again with `-o json`." if first.startswith("NAME") else EXPECTED
    return InputError(f"{file.name}: line 1: no JSON or YAML data, only {printable(shorten(first, 120))!r}. {advice}")


def _json(name: str, text: str) -> Iterator[Document]:
    decoder = json.JSONDecoder()
    end = 0
    line = 1
    while (gap := _SPACE.match(text, end)) and (start := gap.end()) < len(text):
        line += gap[0].count("\n")
        if text.startswith("---", start):  # JSON documents, joined as YAML's are
            end = start + 3
            continue
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            rest = text[error.pos :].rstrip()
            is_at_end = error.pos > start and "\n" not in rest and not rest.endswith(("}", "]"))
            cause = "the JSON is cut off here. Save it again" if is_at_end else f"not valid JSON: {error.msg}"
            raise InputError(f"{name}: line {error.lineno}, column {error.colno}: {cause}") from None
        except (RecursionError, ValueError):
            raise InputError(f"{name}: line {line}: the JSON is nested too deeply, or has an endless number") from None
        first = line
        line = line + text.count("\n", start, end)
        yield Document(first, line, value)


def _yaml(name: str, text: str) -> Iterator[Document]:
    if len(text) > LARGEST_YAML:
        raise InputError(
            f"{name}: byte {LARGEST_YAML}: it goes past the limit of {LARGEST_YAML // 1_000_000} MB for YAML. "
            "Save it with `-o json`."
        )
    line = 1
    for part in _yaml_parts(text):
        try:
            values = yaml_documents(part)
        except YamlError as error:
            raise InputError(f"{name}: line {line + error.line - 1}: {printable(shorten(error.cause))}") from None
        first = line + len(part) - len(part.lstrip("\n"))
        yield from (Document(first, line + part.rstrip().count("\n"), value) for value in values)
        line += part.count("\n")


def _yaml_parts(text: str) -> Iterator[str]:
    """`>>` joins documents with no `---` between, and a parser would keep only the last. A repeated key shows it."""
    start = 0
    keys: set[str] = set()
    for found in _TOP_LEVEL.finditer(text):
        if found["break"] or found["key"] in keys:
            yield text[start : found.start()]
            start = found.start()
            keys = set()
        keys.add(found["key"])
    yield text[start:]
