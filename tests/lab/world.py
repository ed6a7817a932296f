"""`Lab`: what a test holds. It starts from an empty cluster and empty clouds."""

import itertools
import json
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from . import crds, karpenter, objects
from .actors import Attacher, Heartbeats
from .audit import Entry, read_audit
from .binaries import binary
from .clock import wait_until
from .imitation import Imitation
from .kube import etcd_key
from .machine import Machine
from .recipe import Recipe
from .runner import Runner
from .services import Services

STATE_NAME, STATE_KEY = "healer-state", "state.json"


class Lab(Runner):
    wait_until = staticmethod(wait_until)

    def __init__(self, services: Services):
        services.reset()
        super().__init__(services, Path(tempfile.mkdtemp(dir=services.directory)))
        self.plane, self.kube, self.ec2, self.arm = services.plane, services.plane.kube, services.ec2, services.arm
        self.kube_proxy, self.ec2_proxy, self.arm_proxy = services.proxies
        self.heartbeats, self.attacher = Heartbeats(self.kube), Attacher(self.kube)
        self.imitation = Imitation(self.kube)
        self.numbers, self.failures = itertools.count(), itertools.count()
        self._pools: dict[str, dict] = {}
        self.clear_audit()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception) -> None:
        with ExitStack() as stack:  # runs every step, last first, even if one fails
            stack.callback(shutil.rmtree, self.directory)
            actors = (self.imitation.stop, self.attacher.stop, self.heartbeats.stop)
            for step in (self.plane.stop_controllers, *actors, self.kill_processes):
                stack.callback(step)
        for proxy in self.services.proxies:
            if proxy.errors:
                raise proxy.errors[0]

    # The control plane

    def controllers(self, *names: str) -> None:
        """Runs real controllers until the test ends. "gc" collects pods whose made-up owners do not exist."""
        self.plane.start_controllers(*names)

    def kubectl(self, *args, input: str | None = None) -> str:
        """As an administrator."""
        command = [binary("kubectl"), "--kubeconfig", self.plane.admin_kubeconfig, *args]
        done = subprocess.run(
            command, input=input, env={"HOME": self.home}, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def restart_api_server(self) -> None:
        self.plane.restart_api_server()

    def install_crds(self, release: str) -> None:
        """Replaces the whole set."""
        self.services.crds.install(crds.release(release))

    def upgrade_crds(self, release: str) -> None:
        """Changes the installed CRDs in place, which leaves old versions in storedVersions."""
        for name, manifest in crds.release(release).items():
            if self.kube.get("CustomResourceDefinition", name):
                self.services.crds.upgrade(manifest)

    def remove_crd(self, name: str) -> None:
        self.services.crds.remove(name)
        if name.startswith("nodeoverlays."):
            self.imitation.start_without_the_overlay_crd()

    def audit(self) -> list[Entry]:
        return read_audit(self.plane.audit_log, self._audit_start)

    def audit_writes(self) -> list[Entry]:
        return [entry for entry in self.audit() if entry.write]

    def clear_audit(self) -> None:
        self._audit_start = self.plane.audit_log.stat().st_size

    # Machines

    def machine(self, name: str | None = None, **options) -> Machine:
        """Takes the fields of `Recipe`."""
        return Machine(self, Recipe(name, **options))

    def healthy(self, count: int = 1, **options) -> list[Machine]:
        return [self.machine(**options) for _ in range(count)]

    def strand_claims_in_v1beta1(self, count: int = 1, **options) -> list[Machine]:
        """Upgrades from 0.36 to 1.1 without rewriting the claims, which can then no longer be read."""
        installer, name = self.services.crds, crds.NODECLAIMS
        old, both, new = (crds.release(release) for release in ("aws-v0.36.0", "aws-v1.0.8", "aws-v1.1.1"))
        installer.install(new | {name: old[name]}, readable=False)
        machines = self.healthy(count, **options)
        installer.upgrade(both[name])
        self.kube.patch("CustomResourceDefinition", name, {"status": {"storedVersions": ["v1"]}}, subresource="status")
        installer.upgrade(new[name])
        wait_until(lambda: self.kube.send("GET", self.kube.path("NodeClaim") + "?limit=500").status == 500)
        return machines

    # Other objects. Each takes the options of its builder, and returns what it stored.

    def put(self, obj: dict) -> dict:
        if namespace := obj["metadata"].get("namespace"):
            self.namespace(namespace)
        self.kube.put_in_etcd(obj)
        return obj

    def namespace(self, name: str) -> None:
        self._put_if_absent(objects.namespace(name))

    def pool(self, name="default", cloud="aws", *, conditions=None, **options) -> dict:
        """Replaces a pool of that name, and keeps its uid so that its claims stay its own."""
        pool = karpenter.pool(name, cloud, version=self.kube.version("NodePool"), status=conditions, **options)
        if name in self._pools:
            pool["metadata"]["uid"] = self._pools[name]["metadata"]["uid"]
        if "node_class" not in options:  # naming a class that does not exist is how a test makes it missing
            self._put_if_absent(karpenter.node_class("default", cloud, version=self._class_version(cloud)))
        self._pools[name] = self.put(pool)
        return pool

    def adopt_pool(self, pool: dict) -> None:
        """Let machines belong to a pool that something else has made."""
        self._pools[pool["metadata"]["name"]] = pool

    def ensure_pool(self, name: str | None, cloud: str) -> dict | None:
        return name and (self._pools.get(name) or self.pool(name, cloud))

    def node_class(self, name="default", cloud="aws", *, conditions=None, terminating=None, **options) -> dict:
        options = {"version": self._class_version(cloud), "status": conditions, "deleting": terminating} | options
        return self.put(karpenter.node_class(name, cloud, **options))

    def overlay(self, name="default", *, conditions=None, **options) -> dict:
        return self.put(karpenter.overlay(name, status=conditions, **options))

    def event(self, reason: str, about: dict | str, message="", **options) -> dict:
        """A bare name stands for a NodeClaim, which need not exist."""
        if isinstance(about, str):
            about = objects.reference(karpenter.claim(about, None))
        return self.put(objects.event(reason, about, message, **options))

    def pod(self, name: str, node_name: str | None = None, **options) -> dict:
        return self.put(objects.pod(name, node_name, **{"phase": "Running" if node_name else "Pending"} | options))

    def pdb(self, name: str, selector: dict, **options) -> dict:
        return self.put(objects.pdb(name, selector, **options))

    def attachment(self, node_name: str, **options) -> dict:
        return self.put(objects.attachment(node_name, **options))

    def karpenter(self, version="1.14.1", provider="aws", *, replicas=1, pods: int | None = None, **options) -> dict:
        """The controller's Deployment, its pods (as many as replicas, unless told) and, on AWS, its Lease."""
        pods = replicas if pods is None else pods
        deployment = self.put(karpenter.deployment(version, provider, replicas=replicas, ready=pods, **options))
        name, namespace = deployment["metadata"]["name"], deployment["metadata"]["namespace"]
        template = deployment["spec"]["template"]
        self.kube.etcd.delete(self.kube.etcd.revisions(f"/registry/pods/{namespace}/{name}-controller-"))
        looks = {"labels": template["metadata"]["labels"], "image": template["spec"]["containers"][0]["image"]}
        for number in range(pods):
            self.pod(f"{name}-controller-{number}", "system-node", namespace=namespace, **looks)
        if provider == "aws":
            leader = {"holder": f"{name}-controller-0", "duration": 15, "renewed": 0 if pods else "1h"}
            lease = objects.lease("karpenter-leader-election", namespace, **leader)
            self.heartbeats.silence(lease)
            self.put(lease)
            if pods:
                self.heartbeats.keep_alive(lease)
        return deployment

    # healer's own state

    def state(self, namespace="kube-system") -> dict | None:
        found = self.kube.get("ConfigMap", STATE_NAME, namespace)
        text = found and found.get("data", {}).get(STATE_KEY)
        return json.loads(text) if text else None

    def edit_state(self, edit: Callable[[dict], dict | None], namespace="kube-system") -> None:
        """`edit` returns the new state, or changes it in place. It gets {} if healer has saved none."""
        state = self.state(namespace) or {}
        edited = edit(state)
        data = {STATE_KEY: json.dumps(state if edited is None else edited)}
        self._put_if_absent(objects.resource("v1", "ConfigMap", objects.metadata(STATE_NAME, namespace)))
        self.kube.patch("ConfigMap", STATE_NAME, {"data": data}, namespace)

    def _class_version(self, cloud: str) -> str:
        return self.kube.version(karpenter.NODE_CLASSES[cloud][1])

    def _put_if_absent(self, obj: dict) -> None:
        if self.kube.etcd.revision(etcd_key(obj)) is None:
            self.put(obj)
