import pytest
from msgspec.structs import replace

from healer.model import names
from healer.model.objects import (
    Pod,
    VolumeAttachment,
)
from tests.unit.clusters import NOW, ago, among_healthy, finding_of, healing, verdict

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


@pytest.mark.parametrize(
    ("fields", "is_found"), [({}, True), ({"is_attached": True}, False), ({"created": ago("20s")}, False)]
)
def test_a_volume_that_will_not_attach_quotes_its_driver(fields, is_found):
    failing = {"node": "node-0", "is_attached": False, "attach_error": "api error AttachmentLimitExceeded: too many"}
    found = finding_of("stuck-volume", among_healthy({}, attachments=(replace(VOLUME, **failing | fields),)))
    assert (found and (found.cause, "AttachmentLimitExceeded" in found.evidence[0])) == (
        ("AttachFails", True) if is_found else None
    )
