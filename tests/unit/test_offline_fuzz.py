"""Whatever a file holds, it gives a report or an InputError."""

import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from healer.errors import InputError
from healer.offline.demo import demo_snapshot
from healer.policy_loader import default_policy
from healer.report.document import as_json as report_json
from healer.store.snapshots import encode_snapshot
from tests.fixtures.dumps.samples import (
    as_json,
    as_yaml,
    claim,
    instance,
    listing,
    node,
    replay,
    reservations,
    save,
    vm,
)
from tests.lab import crds, karpenter, objects

STATE = objects.resource("v1", "ConfigMap", objects.metadata("healer-state"), data={"state.json": '{"version": 1}'})
DUMP = [
    listing(node("a"), node("b", ready="Unknown"), claim("b", deleting="2h"), objects.lease("a")),
    listing(objects.pod("p", "b"), objects.pod("q", "a", namespace="x"), objects.pdb("p", {"a": "b"}), STATE),
    listing(karpenter.pool(), karpenter.node_class(), karpenter.overlay(), karpenter.deployment(replicas=0)),
    listing(objects.attachment("c"), objects.event("Failed", claim("b")), objects.namespace("kube-system")),
    crds.release("aws-v1.0.8", webhook=True)[crds.NODECLAIMS] | {"metadata": objects.metadata(crds.NODECLAIMS)},
    reservations(instance("a"), instance("b")),
    [vm("c")],
]
SNAPSHOT = json.loads(encode_snapshot(demo_snapshot(every_rule=True), default_policy()))
ODD = [None, True, -1, 1e300, "", "\ud800", "List", [], [None], [[]], {}, {"a": {}}, "9999-12-31T23:59:59Z"]
ODD += ["0001-01-01T00:00:00+14:00", "0001-01-01T00:00:00Z", "2026-06-05T05:36:00"]
SPLINTERS = [b"\x00", b"\xff", b"\n---\n", b"!!bool ", b"!!binary ", b"? ", b"{", b"]", b'"', b"\n", b"<<: ", b"on: "]


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def with_value(document, path, value):
    parent = changed = copy.deepcopy(document)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return changed


def check(folder, content) -> None:
    (path,) = save(folder, content)
    try:
        outcome = report_json(replay([path]))
    except InputError as error:
        outcome = str(error)
    assert outcome.startswith(("{", path))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@given(st.binary() | st.text("{}[]\"':-,\n !&*?#akind0"))
def test_any_bytes(folder, content):
    check(folder, content)


@given(st.sampled_from([as_json(DUMP), as_yaml(DUMP)]), st.floats(0, 1), st.integers(0, 40), st.sampled_from(SPLINTERS))
def test_a_dump_with_some_bytes_replaced(folder, text, where, length, splinter):
    data = text.encode()
    start = int(where * len(data))
    check(folder, data[:start] + splinter + data[start + length :])


@given(st.sampled_from(list(places(DUMP))[1:]), st.sampled_from(ODD))
def test_a_dump_with_any_value_replaced(folder, path, value):
    check(folder, with_value(DUMP, path, value))


@given(st.sampled_from(list(places(SNAPSHOT))[1:]), st.sampled_from(ODD))
def test_a_snapshot_with_any_value_replaced(folder, path, value):
    check(folder, json.dumps(with_value(SNAPSHOT, path, value)))
