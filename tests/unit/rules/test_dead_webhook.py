import json

import pytest

from healer.kube import webhooks
from tests.lab import objects
from tests.unit.clusters import among_healthy, plan_of


def is_found(*ready, **options):
    hooks = webhooks.webhooks(webhooks.KINDS[0], json.dumps(objects.webhook("policy", **options)).encode())
    slices = (json.dumps(objects.endpoint_slice("policy/webhook", ready=each)).encode() for each in ready)
    endpoints = tuple(map(webhooks.endpoints, slices))
    policy = {"rules": {"dead-webhook": {"after": "0s"}}}
    return bool(plan_of(among_healthy({}, webhooks=hooks, endpoints=endpoints), policy).decisions)


def test_it_needs_one_ready_endpoint():
    assert (is_found(), is_found(False), is_found(False, True)) == (True, True, False)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"resources": ["nodeclaims/status"], "groups": ["karpenter.sh"]}, True),
        ({"resources": ["*"], "groups": ["*"]}, True),
        ({"resources": ["pods"]}, False),
        ({"resources": ["*/scale", "nodes/proxy"], "groups": ["*"]}, False),
        ({"failurePolicy": "Ignore"}, False),
        ({"objectSelector": {"matchLabels": {"opt": "in"}}}, False),
        ({"clientConfig": {"url": "https://policy.example"}}, False),
    ],
)
def test_only_one_that_fails_closed_over_what_karpenter_writes_counts(options, expected):
    assert is_found(**options) == expected
