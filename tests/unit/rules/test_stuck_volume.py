import pytest
from msgspec.structs import replace

from healer.model import names
from healer.model.objects import (
    Pod,
    VolumeAttachment,
)
from tests.unit.clusters import NOW, ago, healing, verdict

VOLUME = VolumeAttachment(name="va", uid="va", created=ago("1h"), node="old", finalizers=("attacher",))
POD = Pod(name="writer", uid="writer", created=NOW, namespace="default")
NOTHING_IS_LEFT = {"attachments": (VOLUME,), "pods": {"old": ()}, "instances_by_node_name": {"old": ()}}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "planned"),
        ({"pods": {"old": (POD,)}}, "NameInUse"),
        ({"instances_by_node_name": {"old": ("i-0abc1234",)}}, "NameInUse"),
        ({"instances_by_node_name": {}}, "MachineUnknown"),
        ({"pods": {}}, "SourceUnavailable"),
        ({"attachments": (replace(VOLUME, deleted=ago("1h")),)}, "ForeignFinalizer"),
        ({"attachments": (replace(VOLUME, annotations={names.IGNORE: "true"}),)}, "Ignored"),
        ({"attachments": (replace(VOLUME, node="node-0"),)}, None),
    ],
)
def test_it_is_deleted_only_once_nothing_bears_its_nodes_name(fields, expected):
    assert verdict({}, healing("stuck-volume", after="5m"), **NOTHING_IS_LEFT | fields) == expected
