"""healer loads botocore's descriptions of the AWS APIs in its own way, and must get what botocore would."""

import json

import pytest
from botocore.loaders import Loader

from healer.clouds.aws.models import PlainLoader


@pytest.mark.parametrize("kind", ["service-2", "endpoint-rule-set-1"])
@pytest.mark.parametrize("service", ["ec2", "sts", "iam", "eks"])
def test_a_service_is_described_alike_and_in_the_same_order(service, kind):
    own, botocores = (Loader(file_loader=each).load_service_model(service, kind) for each in (PlainLoader(), None))
    assert json.dumps(own) == json.dumps(botocores)


@pytest.mark.parametrize("name", ["endpoints", "partitions"])
def test_the_regions_are_described_alike(name):
    assert Loader(file_loader=PlainLoader()).load_data(name) == Loader().load_data(name)
