"""One machine in its three views: the Node, the NodeClaim and the cloud's record."""

import copy
from typing import TYPE_CHECKING

from . import arm, ec2, karpenter, objects
from .clock import Age, ago_micro, seconds, wait_until
from .kube import etcd_key
from .objects import compact
from .recipe import Recipe

if TYPE_CHECKING:
    from .world import Lab

DEFENCE = ("karpenter.sh/do-not-disrupt", "karpenter.sh/do-not-repair", "healer/defended")


class Machine:
    def __init__(self, lab: "Lab", recipe: Recipe):
        self._lab, self._kube, self._recipe = lab, lab.kube, recipe
        self._cloud = lab.ec2 if recipe.cloud == "aws" else lab.arm
        self._revisions: dict[str, int] = {}
        self.claim_name = recipe.claim_name or f"{recipe.pool or 'standalone'}-{objects.suffix()}"
        self.name = recipe.name or self.claim_name
        self.instance_id = self.provider_id = self._cloud_id = None
        if recipe.instance is not None:
            self._launch()
        claim = self._build_claim() if recipe.claim else None
        self._node = self._build_node(claim) if recipe.node else None
        self.uid = self._node["metadata"]["uid"] if self._node else None
        self.claim_uid = claim["metadata"]["uid"] if claim else None
        self._lease = objects.lease(self.name, age=recipe.age, ownerReferences=objects.owned_by(self._node))
        if claim:
            self._revisions |= self._kube.put_in_etcd(claim)
        if self._node:
            self._set_kubelet(recipe.kubelet, recipe.since)
            self._kube.put_in_etcd(self._node)
        self._state = self.state()
        for _ in range(recipe.pods):
            self.add_pod()

    def __repr__(self) -> str:
        return f"Machine({self.name}, {self.claim_name}, {self.instance_id})"

    def node(self) -> dict | None:
        return self._kube.get("Node", self.name)

    def claim(self) -> dict | None:
        return self._kube.get("NodeClaim", self.claim_name)

    def state(self) -> str | None:
        return self._cloud_id and self._cloud.state(self._cloud_id)

    def pods(self) -> list[dict]:
        return self._kube.list("Pod", fieldSelector=f"spec.nodeName={self.name}")

    def attachments(self) -> list[dict]:
        return [each for each in self._kube.list("VolumeAttachment") if each["spec"]["nodeName"] == self.name]

    def is_only_defended(self) -> bool:
        """Whether healer has set the annotations that keep Karpenter off it, and changed nothing else."""
        node = self.node()
        removed = [node["metadata"]["annotations"].pop(key, None) for key in DEFENCE]
        return all(removed) and self._is_as_left(node)

    def untouched(self) -> bool:
        """Whether Node, claim, pods, volumes and machine are as this handle left them. The Node's status is exempt."""
        return self._is_as_left(self.node())

    def _is_as_left(self, node: dict | None) -> bool:
        return (
            self.state() == self._state
            and _essence(node) == _essence(self._node)
            and all(self._kube.etcd.revision(key) == revision for key, revision in self._revisions.items())
        )

    def terminate(self) -> None:
        """In the cloud alone. The Node and its Lease go on as they were."""
        self._cloud.terminate(self._cloud_id)
        self._state = self.state()

    def lose_node(self, *, and_claim=True) -> None:
        """As when Karpenter or a person removes it. Its Lease goes with it; its pods and volumes stay."""
        self._set_kubelet("never")
        claim = self.claim() if and_claim else None  # read once: the imitation of Karpenter may be removing it
        gone = [self._node, *([claim | {"kind": "NodeClaim"}] if claim else [])]
        self._kube.etcd.delete(map(etcd_key, gone))
        self._node, self._revisions = None, {k: v for k, v in self._revisions.items() if k not in map(etcd_key, gone)}

    def hand_over_to_a_real_kubelet(self) -> None:
        """The Node keeps its labels and taints. It loses its boot ID, or the kubelet would tell of a reboot."""
        self._kube.patch("Node", self.name, {"status": {"nodeInfo": {"bootID": ""}}}, subresource="status")
        self._lab.heartbeats.silence(self._lease)
        self._kube.delete("Lease", self.name, "kube-node-lease")

    def recover(self) -> None:
        self.set_ready(True)

    def note_boot(self) -> None:
        """As a kubelet does after a reboot."""
        self._kube.patch(
            "Node", self.name, {"status": {"nodeInfo": {"bootID": objects.suffix()}}}, subresource="status"
        )

    def renew_lease(self) -> None:
        """From now on, as a live kubelet does."""
        self._set_kubelet("alive")

    def set_ready(self, status: bool | str, since: Age = 0, reason: str | None = None, kubelet: str | None = None):
        self._set_kubelet(kubelet or ("alive" if str(status) == "True" else "dead"), since)
        path = self._kube.path("Node", self.name)
        patch = {"status": {"conditions": [objects.ready_condition(status, since, reason)]}}
        self._kube.request("PATCH", f"{path}/status", patch, "application/strategic-merge-patch+json")
        taints = objects.readiness_taints(status, since)

        def retaint(node: dict) -> dict:
            old = node["spec"].get("taints", [])
            kept = [taint for taint in old if taint["key"] not in objects.READINESS_TAINTS.values()]
            return node | {"spec": compact(**node["spec"] | {"taints": kept + taints})}

        def written() -> bool:
            response = self._kube.send("PUT", path, retaint(self._kube.request("GET", path)))
            assert response.status in (200, 409), response.data
            return response.status == 200

        wait_until(written)
        self._node = retaint(self._node)

    def add_pod(self, name: str | None = None, **options) -> dict:
        """Takes the options of `objects.pod`."""
        pod = objects.pod(name or f"app-{objects.suffix()}", self.name, **options)
        self._lab.namespace(pod["metadata"]["namespace"])
        self._revisions |= self._kube.put_in_etcd(pod)
        return pod

    def add_volume(self, **options) -> dict:
        """A VolumeAttachment that no controller looks after. Takes the options of `objects.attachment`."""
        attachment = objects.attachment(self.name, **{"on": self.instance_id} | options)
        self._revisions |= self._kube.put_in_etcd(attachment)
        return attachment

    def add_held_volume(self, **pod_options) -> dict:
        """A pod whose volume the real attach-detach controller has attached. Returns the VolumeAttachment."""
        volume = f"pv-{objects.suffix()}"
        unique = f"kubernetes.io/csi/{objects.CSI_DRIVER}^{volume}"
        self._kube.put_in_etcd(*objects.bound_volume(volume, pod_options.get("namespace", "default")))
        in_use = [*self.node()["status"].get("volumesInUse", []), unique]
        self._kube.patch("Node", self.name, {"status": {"volumesInUse": in_use}}, subresource="status")
        self._lab.attacher.volumes.add(volume)
        self.add_pod(**{"owner": "StatefulSet", "claims": [volume]} | pod_options)
        self._lab.controllers("attach-detach")
        wait_until(
            lambda: any(each["name"] == unique for each in self.node()["status"].get("volumesAttached", [])),
            60,
            "the attach-detach controller to attach the volume",
        )
        attachment = self._kube.get("VolumeAttachment", objects.attachment_name(volume, self.name))
        self._revisions[etcd_key(attachment)] = int(attachment["metadata"]["resourceVersion"])
        return attachment

    def _set_kubelet(self, kubelet: str, since: Age = 0) -> None:
        self._lab.heartbeats.silence(self._lease)
        if kubelet == "never":
            self._kube.etcd.delete([etcd_key(self._lease)])
            return
        # A node turns Unknown most of a minute after its last heartbeat. A dead one's is always over a minute old.
        self._lease["spec"]["renewTime"] = ago_micro(0 if kubelet == "alive" else max(seconds(since) + 50, 70))
        self._kube.put_in_etcd(self._lease)
        if kubelet == "alive":
            self._lab.heartbeats.keep_alive(self._lease)

    def _launch(self) -> None:
        r = self._recipe
        if r.karpenter:
            tags = karpenter.tags(r.cloud, r.cluster, r.pool, self.claim_name if r.registered else None)
        elif r.cloud == "aws":
            tags = {f"kubernetes.io/cluster/{r.cluster}": "owned", "eks:nodegroup-name": "system"}
        else:
            tags = {"aks-managed-poolName": "system"}
        tags = compact(**tags | r.tags)
        if r.cloud == "aws":
            self._cloud_id = self._cloud.launch(None, r.zone, tags, age=r.age, account=r.account, dns_name=r.name)
            self.instance_id, self.name = self._cloud_id, self._cloud.dns_name(self._cloud_id)
            self.provider_id = f"aws:///{r.zone}/{self.instance_id}"
        else:
            vm = str(next(self._lab.numbers)) if r.scale_set else r.name or f"aks-{self.claim_name}"
            where = {"group": r.group, "subscription": r.subscription, "scale_set": r.scale_set}
            self._cloud_id = self._cloud.create(vm, tags, age=r.age, zone=r.zone.rpartition("-")[2], **where)
            self.instance_id = f"{r.scale_set}_{vm}" if r.scale_set else vm
            self.name = r.name or (f"{r.scale_set}{vm:0>6}" if r.scale_set else vm)
            self.provider_id = f"azure://{self._cloud_id}"
        self._cloud.set_state(self._cloud_id, r.instance)
        if r.provider_id is not None:
            self.provider_id = r.provider_id

    def _labels(self) -> dict:
        r = self._recipe
        group = {"eks.amazonaws.com/nodegroup" if r.cloud == "aws" else "kubernetes.azure.com/agentpool": "system"}
        placement = {
            "topology.kubernetes.io/zone": r.zone,
            "topology.kubernetes.io/region": ec2.region_of(r.zone) if r.cloud == "aws" else arm.LOCATION,
            "node.kubernetes.io/instance-type": None if r.kubelet == "never" else karpenter.INSTANCE_TYPES[r.cloud],
        }
        own = karpenter.labels(r.cloud, r.pool) if r.karpenter else group
        return own | ({} if r.instance is None else placement)

    def _build_claim(self) -> dict:
        r = self._recipe
        return karpenter.claim(
            self.claim_name,
            self.provider_id,
            self.name if r.registered else None,
            cloud=r.cloud,
            version=self._kube.version("NodeClaim"),
            age=r.age,
            deleting=r.claim_deleting,
            owner=self._lab.ensure_pool(r.pool, r.cloud),
            zone=r.zone,
            initialized=r.initialized,
            status=r.claim_conditions,
            requests=r.requests,
            used=r.used,
            spec=r.claim_spec,
            labels=compact(**self._labels() | r.labels),
            annotations=r.claim_annotations,
            finalizers=[karpenter.FINALIZER] if r.finalizers is None else r.finalizers,
        )

    def _build_node(self, claim: dict | None) -> dict:
        r = self._recipe
        labels = self._labels() | {"kubernetes.io/hostname": self.name, "kubernetes.io/os": "linux"}
        taints, finalizers = copy.deepcopy(list(r.taints)), []
        if r.karpenter:
            self._lab.ensure_pool(r.pool, r.cloud)
            stages = {"registered": r.registered, "initialized": r.initialized}
            labels |= {f"karpenter.sh/{stage}": "true" for stage, reached in stages.items() if reached}
            if r.registered:
                finalizers.append(karpenter.FINALIZER)
            else:
                taints.append({"key": "karpenter.sh/unregistered", "effect": "NoExecute"})
            if r.deleting is not None:
                taints.append({"key": "karpenter.sh/disrupted", "effect": "NoSchedule"})
        return objects.node(
            self.name,
            self.provider_id or None,
            age=r.age,
            deleting=r.deleting,
            ready=r.ready,
            since=r.since,
            reason=r.reason,
            extra=r.conditions,
            taints=taints,
            labels=compact(**labels | r.labels),
            annotations={"volumes.kubernetes.io/controller-managed-attach-detach": "true"} | r.annotations,
            finalizers=finalizers if r.finalizers is None else r.finalizers,
            ownerReferences=objects.owned_by(claim if r.registered else None),
        )


def _essence(node: dict | None) -> tuple | None:
    if node is None:
        return None
    bookkeeping = ("resourceVersion", "managedFields", "generation")
    return {key: value for key, value in node["metadata"].items() if value and key not in bookkeeping}, node["spec"]
