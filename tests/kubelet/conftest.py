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
    # QEMU listens at the guest's address. A call must come from another, or the guest would answer itself.
    subprocess.run(["ip", "route", "replace", "local", f"{GUEST}/32", "dev", "lo", "src", "127.0.0.1"], check=True)
    with Services(more_hosts=[HOST], api_flags=_FOR_PODS) as services, Lab(services) as fresh:
        fresh.plane.start_scheduler_and_every_controller()
        yield fresh
