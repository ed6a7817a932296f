"""What a drill meets: real controllers, and stand-ins for Karpenter, the scheduler and the kubelets, with no waits."""

import contextlib

from tests.lab import objects
from tests.lab.background import Ticker
from tests.lab.disks import Disks
from tests.lab.kube import KubeError

POOL = "karpenter.sh/nodepool"
_CONTROLLERS = (
    *("attach-detach", "binder", "gc", "namespace", "statefulset"),
    *("persistentvolume-protection", "persistentvolumeclaim-protection"),
)


def administrator(kube, user="nobody") -> None:
    """The audit log leaves out the lab's own administrator, so the person who runs a drill is another."""
    rbac = "rbac.authorization.k8s.io"
    binding = {
        "metadata": {"name": "person"},
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"apiGroup": rbac, "kind": "User", "name": user}],
    }
    kube.request("POST", f"/apis/{rbac}/v1/clusterrolebindings", binding)


class DrillGround:
    """Like some releases of Karpenter, it overlooks a machine that something else has ended, until its pool goes."""

    def __init__(self, lab, reclaim_policy="Delete"):
        self._lab = lab
        self._kube = lab.kube
        self.machines = []
        self.frees_dead_machines = False
        self.disks = Disks(lab.kube, objects.CSI_DRIVER, lab.directory)
        self.disks.offer("Immediate", reclaim_policy)
        administrator(lab.kube)
        lab.controllers(*_CONTROLLERS)
        self._ticker = Ticker(self._tick, 0.2)

    def close(self) -> None:
        self._ticker.stop()

    def start(self, *args, **options):
        return self._lab.start("drill", *args, token=self._lab.plane.tokens["nobody"], **options)

    def left(self) -> list[str]:
        kinds = ("Namespace", "NodePool", "NodeClaim", "Node")
        found = [
            each["metadata"]["name"] for kind in kinds for each in self._kube.list(kind, labelSelector="healer/drill")
        ]
        return [*found, *self.disks.existing(), *(each.name for each in self.machines if each.state() != "terminated")]

    def _tick(self) -> None:
        pods = self._kube.list("Pod", labelSelector="healer/drill")
        chores = [self.disks.sync]
        chores += [lambda machine=machine: self._look_after(machine) for machine in self.machines]
        chores += [lambda pod=pod: self._run(pod) for pod in pods]
        for chore in chores:
            with contextlib.suppress(KubeError):  # an object has just changed or gone
                chore()

    def _look_after(self, machine) -> None:
        node = machine.node()
        claim = machine.claim()
        is_deleted = claim is not None and "deletionTimestamp" in claim["metadata"]
        is_drained = is_deleted and not machine.pods() and not machine.attachments()
        if machine.state() != "terminated":
            if is_drained:
                machine.terminate()
                machine.lose_node()
        elif is_drained and not self._kube.get("NodePool", claim["metadata"]["labels"][POOL]):
            machine.lose_node()
        elif node and any((each["type"], each["status"]) == ("Ready", "True") for each in node["status"]["conditions"]):
            machine.set_ready("Unknown")
        elif node and self.frees_dead_machines:
            for pod in machine.pods():
                self._kube.delete("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"], gracePeriodSeconds=0)
            machine.lose_node()

    def _run(self, pod: dict) -> None:
        metadata = pod["metadata"]
        name, namespace = metadata["name"], metadata["namespace"]
        machine = next((each for each in self.machines if each.name == pod["spec"].get("nodeName")), None)
        if machine is None:
            self._schedule(pod)
        elif machine.state() == "terminated":
            return
        elif "deletionTimestamp" in metadata:
            self._kube.delete("Pod", name, namespace, gracePeriodSeconds=0, preconditions={"uid": metadata["uid"]})
        elif pod["status"]["phase"] != "Running" and machine.node()["status"].get("volumesAttached"):
            status = {"phase": "Running", "conditions": [objects.condition("Ready", True, 0)]}
            status["initContainerStatuses"] = self.disks.init_statuses(pod)
            self._kube.patch("Pod", name, {"status": status}, namespace, "status")
        elif pod["status"]["phase"] != "Running":
            # The attach-detach controller may have seen the pod before its Node, and looks again when the pod changes.
            self._kube.patch("Pod", name, {"metadata": {"annotations": {"waited": objects.suffix()}}}, namespace)

    def _schedule(self, pod: dict) -> None:
        metadata = pod["metadata"]
        pool = self._kube.get("NodePool", pod["spec"]["nodeSelector"][POOL])
        claim = self._kube.get("PersistentVolumeClaim", f"data-{metadata['name']}", metadata["namespace"])
        if pool is None or claim is None or claim["status"]["phase"] != "Bound":
            return
        self._lab.attacher.volumes.update(self.disks.existing())
        self._lab.adopt_pool(pool)
        labels = pool["spec"]["template"]["metadata"]["labels"]
        machine = self._lab.machine(pool=pool["metadata"]["name"], labels=labels, age=0)
        self.machines.append(machine)
        binding = {"metadata": {"name": metadata["name"]}, "target": {"name": machine.name}}
        self._kube.request(
            "POST", f"{self._kube.path('Pod', metadata['name'], metadata['namespace'])}/binding", binding
        )
