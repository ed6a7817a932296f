"""healer's image under a real kubelet, and a real kubelet under healer."""

import json
import os
import re
import subprocess
import time
from contextlib import closing

import pytest

from healer.drill import manifests
from healer.drill.proposal import Proposal
from healer.model.drills import Drill
from tests.e2e.scenes import ghost, is_cleared, log_lines
from tests.karpenter.nodes import is_ready
from tests.kubelet.build import BUSYBOX, REPOSITORY, ROOT
from tests.kubelet.machine import HOST, EmulatedMachine
from tests.lab import ec2, identity, objects
from tests.lab.binaries import binary

pytestmark = pytest.mark.kubelet

MINUTE = 60


def joined(lab, machine, **options):
    """Put a real kubelet behind a machine of the lab, whose Node it takes over."""
    machine.hand_over_to_a_real_kubelet()
    emulated = EmulatedMachine(lab, machine.name, machine.provider_id, **options)
    try:
        lab.wait_until(
            lambda: "containerd" in json.dumps(machine.node()["status"]) and is_ready(machine.node()), 15 * MINUTE
        )
    except TimeoutError:
        emulated.close()
        raise
    return closing(emulated)


def others(lab):
    """Stand-in machines take no pod, since nothing would run it."""
    taints = [{"key": "stand-in", "effect": "NoSchedule"}]
    return lab.healthy(11, taints=taints)


def follow(lab, page, heading):
    """Run the commands that the manual gives under that heading, as they stand."""
    section = (ROOT / "docs" / page).read_text().partition(f"\n## {heading}\n")[2]
    script = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]
    path = os.pathsep.join([str(binary("helm").parent), str(binary("kubectl").parent), os.defpath])
    env = {"PATH": path, "HOME": str(lab.home), "KUBECONFIG": str(lab.plane.admin_kubeconfig)}
    env |= {"CLUSTER_NAME": "prod", "IMAGE": REPOSITORY}
    done = subprocess.run(["bash", "-ec", script], cwd=lab.cwd, env=env, capture_output=True, text=True, check=False)
    print(script, done.stdout, done.stderr)
    assert done.returncode == 0, lab.kubectl("-n", "healer", "describe", "pods")
    return done.stdout


def test_the_manual_leads_from_an_image_to_healing_and_a_change_of_policy(lab):
    identity.uninstall(lab.plane)
    others(lab)
    (lab.cwd / "deploy").symlink_to(ROOT / "deploy")
    cloud = ec2.credentials() | {"AWS_ENDPOINT_URL": lab.ec2_proxy.url.replace("127.0.0.1", HOST)}
    cloud |= {"AWS_EC2_METADATA_DISABLED": "true"}
    # In place of a cloud identity. One replica is all that an emulated machine has the time for.
    env = [{"name": name, "value": value} for name, value in cloud.items()]
    (lab.cwd / "my-values.yaml").write_text(f"env: {json.dumps(env)}\ndeployment: {{replicas: 1}}\n")

    with joined(lab, lab.machine(karpenter=False), images=("busybox.tar", "healer.tar")):
        dead = ghost(lab, taints=[{"key": "stand-in", "effect": "NoSchedule"}], pods=0)
        said = follow(lab, "install.md", "3. Install")
        assert dead.name in said
        assert "is a dry run" in " ".join(said.split())
        assert dead.node()

        follow(lab, "turn-healing-on.md", "4. Turn the dry run off")
        lab.wait_until(lambda: is_cleared(dead), 5 * MINUTE)

        follow(lab, "write-a-policy.md", "Put it in force")
        lab.wait_until(lambda: "nodepool=gpu" in lab.state("healer")["installation"]["policy"], 5 * MINUTE)
        spared = ghost(lab, pool="gpu", pods=0)
        another = ghost(lab, pods=0)
        lab.wait_until(lambda: is_cleared(another), 5 * MINUTE)
        assert "deletionTimestamp" not in spared.claim()["metadata"]
        (pod,) = lab.kube.list("Pod", "healer")
        assert pod["status"]["containerStatuses"][0]["restartCount"] == 0


def ready_pod(lab, name, namespace="default", *, but=None):
    pod = lab.kube.get("Pod", name, namespace)
    is_new = pod and pod["metadata"]["uid"] != (but and but["metadata"]["uid"])
    return pod if is_new and is_ready(pod) else None


def test_a_frozen_kubelet_over_a_host_directory_is_rebooted_and_keeps_its_data(lab):
    others(lab)
    machine = lab.machine()
    with joined(lab, machine) as emulated:
        lab.ec2_proxy.after("RebootInstances", emulated.reboot)
        container = {
            "name": "db",
            "image": BUSYBOX,
            "command": ["sh", "-c", "while date +%s >> /data/rows; do sleep 1; done"],
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        }
        volume = {"name": "data", "hostPath": {"path": "/srv/db", "type": "DirectoryOrCreate"}}
        labels = {"app": "db"}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [container], "volumes": [volume]}}
        spec = {"selector": {"matchLabels": labels}, "template": template}
        lab.kube.create(objects.resource("apps/v1", "StatefulSet", {"name": "db", "namespace": "default"}, spec=spec))
        first = lab.wait_until(lambda: ready_pod(lab, "db-0"), 5 * MINUTE)
        before = lab.kubectl("exec", "db-0", "--", "cat", "/data/rows").split()
        healer = lab.start("run", env={"HEALER_NAMESPACE": "kube-system", "HEALER_LISTEN": "127.0.0.1:0"})

        emulated.freeze_kubelet()
        frozen = time.monotonic()
        lab.wait_until(lambda: not is_ready(machine.node()), 2 * MINUTE)
        explained = lab.healer("explain", "sts/db").stdout
        assert "kubelet alive" not in " ".join(explained.split())
        assert not re.search("InvalidDiskCapacity|MissingClusterDNS", explained)
        assert re.search(r"in about \dm\S*, at \S+, healer will reboot it", " ".join(explained.split()))

        lab.wait_until(lambda: ready_pod(lab, "db-0", but=first), 20 * MINUTE)
        print(f"\nThe pod was back {time.monotonic() - frozen:.0f} s after its kubelet froze")
        rows = lab.kubectl("exec", "db-0", "--", "cat", "/data/rows").split()
        assert before and rows[: len(before)] == before
        ended = lab.wait_until(
            lambda: [each for each in log_lines(healer.stderr) if each["event"] == "repair ended"], 3 * MINUTE
        )
        assert [each["ending"] for each in ended] == ["healed"]
        assert ["RebootInstances" in request.line for request in lab.ec2_proxy.writes] == [True]
        lab.wait_until(lambda: "healer/defended" not in machine.node()["metadata"]["annotations"], 3 * MINUTE)


def test_the_drills_pod_runs_and_its_successor_reports_what_it_wrote(lab):
    drill = Drill("0123abcd")
    taints = [{"key": "healer/drill", "value": drill.id, "effect": "NoSchedule"}]
    machine = lab.machine(pool=drill.pool, taints=taints)
    proposal = Proposal(
        drill=drill,
        cluster="prod",
        provider=None,
        node_class=None,
        storage_class="local",
        image=BUSYBOX,
        has_a_twin=False,
        why_from_here=None,
    )
    volume = objects.local_volume("disk", machine.name)["spec"]
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "local"}
    spec |= {"local": {"path": "/mnt/disk"}, "nodeAffinity": volume["nodeAffinity"]}
    with joined(lab, machine):
        lab.kube.create(objects.resource("v1", "PersistentVolume", {"name": "disk"}, spec=spec))
        lab.kube.create(manifests.namespace(drill))
        path = lab.kube.path("StatefulSet", None, drill.namespace)
        lab.kube.request("POST", path, manifests.stateful_set(proposal, "drill", drill.pool))
        first = lab.wait_until(lambda: ready_pod(lab, "drill-0", drill.namespace), 5 * MINUTE)
        lab.kube.delete("Pod", "drill-0", drill.namespace)
        second = lab.wait_until(lambda: ready_pod(lab, "drill-0", drill.namespace, but=first), 5 * MINUTE)

    for pod in (first, second):
        (status,) = pod["status"]["initContainerStatuses"]
        assert status["state"]["terminated"]["message"].strip() == first["metadata"]["uid"]
