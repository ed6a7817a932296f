"""The API server, in place of healer's connection to it. Each call takes a moment, in which the world moves on."""

import asyncio
import itertools
import json
from datetime import datetime, timedelta
from pathlib import Path

import msgspec
from msgspec.structs import replace

from healer.errors import ConflictError, NotFoundError, ServiceError
from healer.kube.connection import Connection
from healer.kube.kubeconfig import Login
from healer.model import names
from healer.model.objects import Taint
from tests.sim import manifests
from tests.sim.clock import DAY, HOUR, at, clock, later, now
from tests.sim.world import Box, World

OLD = at(-90 * DAY)
LOGIN = Login(None, Path("/nonexistent"))
FAULT_OF = {"persistentvolumes": "volumes", "configmaps": "state"}


def _old(name: str, **more) -> dict:
    return {"name": name, "uid": name, "creationTimestamp": OLD} | more


def _ready(status="True", since=OLD, kind="Ready") -> dict:
    return {"conditions": [{"type": kind, "status": status, "lastTransitionTime": since}]}


class ApiServer:
    """It tells the judge of every write before that takes effect."""

    def __init__(self, world: World, judge):
        self.world, self.judge = world, judge
        self.own: dict[str, dict] = {}  # healer's ConfigMaps and Leases
        self.events: list[dict] = []
        self.detaches = True  # False: the CSI driver never finishes
        self.writes: list[str] = []
        self.before_write = lambda what: None  # for a test to change the world, or to refuse
        self.obstacle = None  # awaited before each request, with its path and parameters
        self.clock_is_ahead_by = timedelta(0)
        self._revisions = map(str, itertools.count(1))
        self._listed: dict[str, dict] = {}  # by revision, for the watch that starts there

    def note_write(self, what: str) -> None:
        self.before_write(what)
        self.writes.append(what)
        self.world.note_change()

    def stored(self, name: str) -> dict:
        return json.loads(next(iter(self.own[name]["data"].values()))) if name in self.own else {}

    def answer(self, method: str, path: str, params: dict, body: dict | None) -> bytes:
        namespace, plural, name = self._parse(path)
        if plural == "configmaps" and not name and method == "GET":
            state = self.own.get("healer-state")
            is_asked_for = state and not params["fieldSelector"].endswith(f"!={state['metadata']['namespace']}")
            return manifests.listing([state] if is_asked_for else [])
        if plural == "configmaps" or (plural == "leases" and namespace != "kube-node-lease"):
            return msgspec.json.encode(self._own(method, namespace, name or body["metadata"]["name"], body))
        if method != "GET":
            self._write(method, plural, name, body)
            return b"{}"
        found = self._objects(plural, params.get("fieldSelector", ""), name)
        if not name:
            return manifests.listing(list(found.values()), self._remember(found))
        if name not in found:
            raise NotFoundError(name, status=404)
        return msgspec.json.encode(found[name])

    def changes(self, path: str, params: dict, revision: str) -> tuple[list[dict], str]:
        found, before = self._objects(self._parse(path)[1], params.get("fieldSelector", "")), self._listed.get(revision)
        if before is None:
            return [{"type": "ERROR", "object": {}}], revision
        lines = [{"type": "MODIFIED", "object": each} for name, each in found.items() if before.get(name) != each]
        lines += [{"type": "DELETED", "object": each} for name, each in before.items() if name not in found]
        revision = self._remember(found) if lines else revision
        return [*lines, {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": revision}}}], revision

    def _remember(self, found: dict) -> str:
        self._listed[revision := next(self._revisions)] = found
        return revision

    def _parse(self, path: str) -> tuple[str, str, str]:
        parts = path.split("/v1/")[1].split("/")
        namespace = parts[1] if parts[0] == "namespaces" and len(parts) > 2 else ""
        plural, name, *_ = [*parts[2 if namespace else 0 :], ""]
        is_own_lease = plural == "leases" and namespace != "kube-node-lease"
        if "control plane" in self.world.faults or (
            FAULT_OF.get(plural, plural) in self.world.faults and not is_own_lease
        ):
            raise ServiceError(f"{plural} cannot be reached")
        if plural == "nodeclaims" and "dropped version" in self.world.faults:
            raise ServiceError("request to convert CR from an invalid group/version: karpenter.sh/v1beta1")
        return namespace, plural, name

    def _objects(self, plural: str, selector: str, name: str = "") -> dict[str, dict]:
        world = self.world
        boxes = [box for box in world.boxes if name in ("", box.name, f"claim-{box.number}")]
        pools = sorted({box.pool for box in world.boxes if box.is_karpenters})
        match plural:
            case "nodes":
                found = [manifests.node(box.node, box.drivers) for box in boxes if box.node]
            case "nodeclaims":
                found = [manifests.claim(box.claim) for box in boxes if box.claim]
            case "leases":
                found = [
                    {"metadata": {"name": box.name}, "spec": {"renewTime": box.heartbeat}} for box in boxes if box.node
                ]
            case "pods" if "status.phase=Pending" in selector:
                found = [
                    manifests.pending_pod(pod, box.name if box.is_asked_for and not pod.node else None)
                    for box in boxes
                    for pod in box.pending
                ]
            case "pods":
                found = [
                    manifests.pod(pod, is_ready=box.status == "True")
                    for box in boxes
                    if selector == f"spec.nodeName={box.name}"
                    for pod in box.pods + box.agents
                ]
            case "volumeattachments":
                found = [manifests.attachment(each) for box in boxes for each in box.attachments]
            case "persistentvolumes":
                found = [manifests.volume(each) for box in boxes for each in box.volumes]
            case "events":
                found = [manifests.event(each) for each in world.events if each.last > at(clock() - HOUR)]
            case "nodepools":
                found = list(map(self._pool, pools))
            case "ec2nodeclasses" | "aksnodeclasses":
                found = list(map(self._node_class, pools))
            case "deployments":
                container = {"name": "controller", "env": [{"name": "CLUSTER_NAME", "value": "prod"}]}
                status = {"readyReplicas": int("karpenter" not in world.faults)}
                spec = {"template": {"spec": {"containers": [container]}}}
                found = [{"metadata": _old("karpenter", namespace="kube-system"), "spec": spec, "status": status}]
            case "customresourcedefinitions":
                crds = (
                    names.POOL_CRD,
                    world.provider.class_crd,
                    *[names.CLAIM_CRD] * ("missing crd" not in world.faults),
                )
                spec = {"versions": [{"name": "v1", "served": True, "storage": True}]}
                found = [{"metadata": _old(crd), "spec": spec, "status": _ready(kind="Established")} for crd in crds]
            case _:
                found = [{"metadata": _old("kube-system")}] * (plural == "namespaces")
        return {each["metadata"]["name"]: each for each in found}

    def _pool(self, name: str) -> dict:
        template = {"spec": {"nodeClassRef": {"name": name, "kind": self.world.provider.class_kind}}}
        budgets = [{"nodes": "0"}] * (name in self.world.frozen_pools)
        meta = _old(name, annotations=self.world.pool_marks.get(name))
        return {"metadata": meta, "spec": {"template": template, "disruption": {"budgets": budgets}}}

    def _node_class(self, name: str) -> dict:
        since = self.world.cannot_launch.get(name)
        status = _ready() if since is None else _ready("False", at(since))
        return {"kind": self.world.provider.class_kind, "metadata": _old(name), "status": status}

    def _own(self, method: str, namespace: str, name: str, body: dict | None) -> dict:
        stored = self.own.get(name)
        if stored is None and method != "POST":
            raise NotFoundError(name, status=404)
        if method != "GET":
            if body["metadata"].get("resourceVersion") != (stored and stored["metadata"]["resourceVersion"]):
                raise ConflictError(name, status=409)
            packed = sum(len(text) * 3 // 4 for text in body.get("binaryData", {}).values())
            if packed + sum(len(text.encode()) for text in body.get("data", {}).values()) > 2**20:
                raise ServiceError(f"{name} is too long: may not be more than 1048576 bytes", status=422)
            body["metadata"] |= {"namespace": namespace, "resourceVersion": next(self._revisions)}
            self.own[name] = body
        return self.own[name]

    def _write(self, method: str, plural: str, name: str, body: dict) -> None:
        if plural == "events":
            self.events.append(body)
            if body["reason"] == "HealerNeedsAPerson":
                self.judge.told.add(body["involvedObject"]["name"])
            return
        by_pod = (box for box in self.world.boxes if plural == "pods" and any(pod.name == name for pod in box.pods))
        by_number = (box for box in self.world.boxes if box.number == int(name.rpartition("-")[2]))
        box = next(itertools.chain(by_pod, by_number))
        if plural == "pods":
            self._take_pod(box, name, is_forced=method == "DELETE")
        elif plural == "volumeattachments":
            self.note_write(f"delete {name}")
            self.judge.forced(box, "had a volume taken")
            box.attachments[:] = [] if self.detaches else [replace(each, deleted=now()) for each in box.attachments]
        else:
            self._change(box, "node" if plural == "nodes" else "claim", name, body)

    def _take_pod(self, box: Box, name: str, *, is_forced: bool) -> None:
        self.note_write(f"{'force-delete' if is_forced else 'evict'} {name}")
        if is_forced:
            self.judge.forced(box, "had a pod force-deleted")
            box.pods = [each for each in box.pods if each.name != name]
            box.agents = [each for each in box.agents if each.name != name]
            self.world.detach_if_out_of_service(box)
            self.world.replace(box)
        else:
            self.judge.disrupted(box, "was drained")
            self.world.evict(box, [each for each in box.pods if each.name == name])

    def _change(self, box: Box, kind: str, name: str, body: dict) -> None:
        meta, spec = body.get("metadata") or body["preconditions"], body.get("spec", {})
        self.note_write(
            f"{'delete' if 'preconditions' in body else 'release' if 'finalizers' in meta else 'patch'} {name}"
        )
        if (item := getattr(box, kind)) is None:
            raise NotFoundError(name, status=404)
        if item.revision != meta["resourceVersion"]:
            raise ConflictError(f"{name} has changed", status=409)
        if "preconditions" in body:
            (self.judge.forced if kind == "node" else self.judge.disrupted)(box, f"had its {kind} deleted")
            box.edit(kind, deleted=now())
            later(1, self.world.karpenter, box)
        elif "finalizers" in meta:
            self.judge.forced(box, "lost a finalizer")
            box.edit(kind, finalizers=())
        else:
            taints = tuple(map(_taint, spec["taints"])) if "taints" in spec else item.taints
            if "taints" in spec and any(taint.is_ours for taint in taints):
                self.judge.forced(box, "tainted")
            if spec.get("unschedulable"):
                self.judge.disrupted(box, "cordoned")
            annotations = {key: value for key, value in (item.annotations | meta["annotations"]).items() if value}
            cordoned = bool(spec.get("unschedulable", item.unschedulable))
            box.edit(kind, annotations=annotations, taints=taints, unschedulable=cordoned)
            self.world.detach_if_out_of_service(box)


def _taint(each: dict) -> Taint:
    return Taint(
        each["key"], each["effect"], each["value"], each["timeAdded"] and datetime.fromisoformat(each["timeAdded"])
    )


class Wire(Connection):
    def __init__(self, server: ApiServer, call):
        super().__init__(LOGIN, 20)
        self._server, self._call = server, call

    async def send(self, method, path, params, body, headers) -> bytes:
        await self._call()
        if self._server.obstacle:
            await self._server.obstacle(path, params)
        self.note_time(now() + self._server.clock_is_ahead_by, int(clock()))
        return self._server.answer(method, path, params, body and json.loads(body))

    async def chunks(self, path, params):
        yield await self.send("GET", path, params, None, {})

    async def lines(self, path, params, lasting):
        if self._server.obstacle:
            await self._server.obstacle(path, params)
        revision = params["resourceVersion"]
        for _ in range(lasting // 10):
            await asyncio.sleep(10)
            changes, revision = self._server.changes(path, params, revision)
            for change in changes:
                yield msgspec.json.encode(change)
