import subprocess

import pytest

from tests.kubelet.machine import GUEST, HOST, NETWORK
from tests.lab.services import Services
from tests.lab.world import Lab

_FOR_PODS = {
    "secure-port": 443,
    "service-cluster-ip-range": NETWORK,
    "disable-admission-plugins": "",
    "kubelet-preferred-address-types": "InternalIP",
}


@pytest.fixture
def lab():
    """Every controller runs, with Kubernetes' own timings."""
    subprocess.run(["ip", "address", "replace", f"{GUEST}/32", "dev", "lo"], check=True)
    with Services(more_hosts=[HOST], api_flags=_FOR_PODS) as services, Lab(services) as fresh:
        fresh.plane.start_scheduler_and_every_controller()
        yield fresh
