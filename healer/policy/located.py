"""YAML read into plain data that remembers its line numbers.

Scalars stay text, so `off`, `True`, `17:00` and `1.10` mean whatever their field says, in any YAML version.
"""

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from healer.yamls import YamlError, yaml_nodes

Place = tuple[str | int, ...]

_NULL = "tag:yaml.org,2002:null"
_MERGE = "tag:yaml.org,2002:merge"


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1


class Document:
    def __init__(self, text: str) -> None:
        self._lines: dict[Place, int] = {}
        roots = [root for root in yaml_nodes(text) if str(root.tag) != _NULL]
        if len(roots) > 1:
            raise YamlError(_line(roots[1]), "a second YAML document starts here; a policy is one document")
        self.data = self._read(roots[0], ()) if roots else {}

    def nearest(self, place: Place) -> Place:
        while place and place not in self._lines:
            place = place[:-1]
        return place

    def line_of(self, place: Place) -> int:
        return self._lines.get(self.nearest(place), 1)

    def _read(self, node: Node, place: Place) -> object:
        self._lines.setdefault(place, _line(node))
        if isinstance(node, MappingNode):
            entries = self._entries(node)
            self._lines.update({(*place, name): _line(key) for name, (key, _) in entries.items()})
            return {name: self._read(value, (*place, name)) for name, (_, value) in entries.items()}
        if isinstance(node, SequenceNode):
            return [self._read(item, (*place, index)) for index, item in enumerate(node.value)]
        return None if str(node.tag) == _NULL else node.value.strip()

    def _entries(self, node: Node) -> dict[str, tuple[Node, Node]]:
        """A mapping's own entries, over those that `<<` merges in."""
        if not isinstance(node, MappingNode):
            raise YamlError(_line(node), "`<<` can only merge maps")
        own: dict[str, tuple[Node, Node]] = {}
        merged: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise YamlError(_line(key), "a key must be a plain word; a template may have been left unfilled")
            if str(key.tag) == _MERGE:
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    merged = self._entries(source) | merged
            elif key.value in own:
                raise YamlError(_line(key), f"the key {key.value!r} is repeated from line {_line(own[key.value][0])}")
            else:
                own[key.value] = (key, value)
        return merged | own
