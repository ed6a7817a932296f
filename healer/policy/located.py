"""YAML read into plain data that remembers its line numbers.

Scalars stay text, so `off`, `True`, `17:00` and `1.10` mean whatever their field says, in any YAML version.
"""

import warnings

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

Place = tuple[str | int, ...]

_MOST_VALUES = 100_000
_DEEPEST = 20
_NULL = "tag:yaml.org,2002:null"
_MERGE = "tag:yaml.org,2002:merge"


class LocatedError(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1


class Document:
    def __init__(self, text: str) -> None:
        self._lines: dict[Place, int] = {}
        self._values = 0
        roots = [root for root in _compose(text) if str(root.tag) != _NULL]
        if len(roots) > 1:
            raise LocatedError(_line(roots[1]), "a second YAML document starts here; a policy is one document")
        self.data = self._read(roots[0], ()) if roots else {}

    def line_of(self, place: Place) -> int:
        while place and place not in self._lines:
            place = place[:-1]
        return self._lines.get(place, 1)

    def _read(self, node: Node, place: Place) -> object:
        self._values += 1
        if self._values > _MOST_VALUES or len(place) > _DEEPEST:
            raise LocatedError(self.line_of(place[:1]), "its aliases or nesting expand without bound")
        self._lines.setdefault(place, _line(node))
        if isinstance(node, MappingNode):
            entries = self._entries(node, 0)
            self._lines.update({(*place, name): _line(key) for name, (key, _) in entries.items()})
            return {name: self._read(value, (*place, name)) for name, (_, value) in entries.items()}
        if isinstance(node, SequenceNode):
            return [self._read(item, (*place, index)) for index, item in enumerate(node.value)]
        return None if str(node.tag) == _NULL else node.value.strip()

    def _entries(self, node: Node, depth: int) -> dict[str, tuple[Node, Node]]:
        """A mapping's own entries, over those that `<<` merges in."""
        if not isinstance(node, MappingNode):
            raise LocatedError(_line(node), "`<<` can only merge maps")
        own: dict[str, tuple[Node, Node]] = {}
        merged: dict[str, tuple[Node, Node]] = {}
        self._values += 1 + len(node.value)
        if self._values > _MOST_VALUES or depth > _DEEPEST:
            raise LocatedError(_line(node), "its aliases or nesting expand without bound")
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise LocatedError(_line(key), "a key must be a plain word; a template may have been left unfilled")
            if str(key.tag) == _MERGE:
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    merged = self._entries(source, depth + 1) | merged
            elif key.value in own:
                raise LocatedError(
                    _line(key), f"the key {key.value!r} is repeated from line {_line(own[key.value][0])}"
                )
            else:
                own[key.value] = (key, value)
        return merged | own


def _compose(text: str) -> list[Node]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # reusing an anchor's name is valid YAML
            return list(YAML(typ="safe", pure=True).compose_all(text))
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        cause = error.problem or error.context
        if "'\\t'" in str(cause):
            cause = "it has a tab, and YAML is indented with spaces"
        raise LocatedError(mark.line + 1 if mark else 1, f"not valid YAML: {cause}") from None
    except YAMLError as error:
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
        raise LocatedError(line, f"not valid YAML: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise LocatedError(1, "its aliases or nesting expand without bound") from None
    except (AssertionError, ValueError, OverflowError) as error:  # an unknown %YAML version, or a bad escape
        raise LocatedError(1, f"not valid YAML: {error}") from None
