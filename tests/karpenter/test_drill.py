"""`healer drill` beside a real provider, in a cluster that has a pool of ordinary size."""

import pytest

from tests.karpenter.measuring import MINUTE
from tests.lab.audit import read_audit
from tests.lab.drilling import administrator

pytestmark = pytest.mark.karpenter


@pytest.mark.parametrize("is_installed", [True, False], ids=["installed, with a twin", "from a laptop"])
def test_a_drill_passes_in_time_and_touches_only_what_it_made(new_cluster, is_installed):
    cluster = new_cluster()
    cluster.disks.offer("WaitForFirstConsumer")
    administrator(cluster.kube)
    cluster.ordinary_pool("general")
    cluster.wait_until_pools_are_full()
    if is_installed:
        cluster.start_healer()
    before = set(cluster.cloud.instances)

    done = cluster.as_a_person("drill", "--yes", "-o", "json", *(["--compare"] if is_installed else [])).wait(
        25 * MINUTE
    )
    report = done.json
    assert (done.code, report["healedBy"]) == (0, "installation" if is_installed else "command")
    assert next(each["seconds"] for each in report["stages"] if "passed" in each["text"]) < 15 * MINUTE
    if is_installed:
        assert report["downSeconds"] < report["twinDownSeconds"] / 2

    made = [machine for name, machine in cluster.cloud.instances.items() if name not in before]
    assert {machine.id for machine in cluster.ended()} == {machine.id for machine in made}
    assert cluster.disks.existing() == []
    names = {machine.name for machine in made}
    writes = [entry for entry in read_audit(cluster.plane.audit_log, 0) if entry.write and entry.user == "nobody"]
    print(*dict.fromkeys((entry.verb, entry.resource, entry.namespace, entry.name) for entry in writes), sep="\n")
    for entry in writes:
        is_its_own = entry.name in names or f"healer-drill-{report['id']}" in f"{entry.namespace} {entry.name}"
        assert is_its_own or entry.resource in ("events", "volumeattachments"), entry
