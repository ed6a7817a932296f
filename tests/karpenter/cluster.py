"""One cluster: a real control plane and Karpenter, with healer beside them under its chart's own role."""

import json
import os
import socket
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from tests.e2e.scenes import log_lines
from tests.lab import chart, crds, karpenter, objects
from tests.lab.audit import read_audit
from tests.lab.background import free_port
from tests.lab.certs import Certs
from tests.lab.clock import wait_until
from tests.lab.command import HEALER, Process
from tests.lab.control_plane import ControlPlane, kubeconfig
from tests.lab.crd_installer import CrdInstaller
from tests.lab.disks import Disks

from .aws import Aws
from .azure import Azure
from .controller import Controller
from .machines import POOL, Machine
from .nodes import LOCAL, Nodes

OWN_BOOKS = ("leases", "configmaps")
# In a smaller pool, one NotReady node uses up the default disruption budget, and Karpenter leaves it alone.
ORDINARY_POOL = 12


class Cluster(ExitStack):
    def __init__(self, directory: Path, program: Path, version: str, gates: str = "", **of_azure):
        super().__init__()
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "Karpenter listens on every interface"
        self.directory, self.certs = directory, Certs(directory)
        self.plane = self.enter_context(closing(ControlPlane(directory, self.certs)))
        cloud = Azure(directory, self.certs, **of_azure) if "azure" in program.name else Aws()
        self.kube, self.cloud = self.plane.kube, self.enter_context(closing(cloud))
        self.crds = CrdInstaller(self.kube)
        self.crds.install(crds.release(cloud.crds))
        self.plane.start_scheduler_and_every_controller()
        self.karpenter = Controller(
            *cloud.karpenter(program, self.plane), directory, self.plane.admin_kubeconfig, gates
        )
        self.callback(self.karpenter.stop)
        self.disks = Disks(self.kube, cloud.driver, directory)
        self.nodes = Nodes(self.kube, cloud, self.kube.request("GET", "/version")["gitVersion"], self.disks)
        self.callback(self.nodes.stop)
        self.nodes.is_ready = lambda pod: pod["metadata"]["namespace"] != "kube-system" or self.karpenter.keep_running()
        cloud.launch_system_machine().born -= 3600
        deployment = karpenter.deployment(version, cloud.name, gates=gates)
        deployment["spec"]["template"]["spec"]["tolerations"] = [{"key": "CriticalAddonsOnly", "operator": "Exists"}]
        self.kube.create(deployment)
        self.kube.create(cloud.node_class())
        self.healer: Process | None = None
        self._filled: set[str] = set()

    def start_healer(self, program: Path = HEALER, policy: dict | None = None, interval="60s") -> None:
        for manifest in chart.render({"dryRun": False}, "healer", "kube-system"):
            if manifest["kind"] in chart.ACCESS_KINDS:
                self.kube.request("POST", chart.collection(manifest), manifest)
        home = self.directory / "healer"
        home.mkdir()
        login = kubeconfig(self.plane.url, self.certs.ca, self.kube.token("healer", "kube-system"))
        (home / "kubeconfig").write_text(json.dumps(login))
        env = {"PATH": os.defpath, "HOME": str(home), "KUBECONFIG": str(home / "kubeconfig")}
        env |= self.cloud.login("HEALER") | {"HEALER_NAMESPACE": "kube-system"}
        env |= {"HEALER_LISTEN": f"127.0.0.1:{free_port()}", "HEALER_LOG_FORMAT": "json"}
        (home / "policy.yaml").write_text(json.dumps({"version": 1} | (policy or {})))
        self.healer = Process([program, "run", "--policy", "policy.yaml", "--interval", interval], env, home, home)
        self.callback(self.healer.kill)
        self._healers_env = env
        wait_until(lambda: "pass ended" in self.healer.stderr, 120, "healer's first pass")

    def ask_healer(self, *args: str) -> dict:
        streams = Path(tempfile.mkdtemp(dir=self.directory))
        return Process([HEALER, *args, "-o", "json"], self._healers_env, streams, streams).wait().json

    def as_a_person(self, *args: str) -> Process:
        """Start healer as an administrator would, from a laptop."""
        home = Path(tempfile.mkdtemp(dir=self.directory))
        login = kubeconfig(self.plane.url, self.certs.ca, self.plane.tokens["nobody"])
        (home / "kubeconfig").write_text(json.dumps(login))
        env = {"PATH": os.defpath, "HOME": str(home), "KUBECONFIG": str(home / "kubeconfig")}
        return Process([HEALER, *args], env | self.cloud.login("PERSON"), home, home)

    def logged(self, event: str) -> list[dict]:
        return [line for line in log_lines(self.healer.stderr) if line["event"] == event]

    def findings(self) -> list[dict]:
        return self.logged("finding")

    def departures(self) -> list[dict]:
        """Once every machine that has ended is on record."""
        wait_until(lambda: len(self.logged("machine left")) >= len(self.ended()), 240, "every departure")
        return self.ask_healer("history")["departures"]

    def healers_writes(self) -> list:
        return [each for each in read_audit(self.plane.audit_log, 0) if each.write and each.resource not in OWN_BOOKS]

    def pool(self, name: str, *, consolidate_after="0s", **template) -> None:
        spec = karpenter.pool(name, self.cloud.name)["spec"]
        spec["template"]["spec"] |= template
        spec["disruption"] = {"consolidateAfter": consolidate_after}
        self.kube.create(objects.resource("karpenter.sh/v1", "NodePool", {"name": name}, spec=spec))

    def app(self, name: str, pool: str, replicas=1, *, kind="Deployment", annotations=None, on=None, **options) -> None:
        """By default each of its pods fills a machine. `on` is the one machine that they ask for."""
        pod = objects.pod(name, None, **{"requests": {"cpu": "1500m"}} | options)["spec"] | {
            "nodeSelector": {POOL: pool} | ({"kubernetes.io/hostname": on.name} if on else {})
        }
        resources = pod["containers"][0]["resources"]
        resources["limits"] = {key: amount for key, amount in resources["requests"].items() if "/" in key}
        labels = {"app": name}
        spec = {"replicas": replicas, "selector": {"matchLabels": labels}}
        spec |= {"template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": pod}}
        self.kube.create(objects.resource("apps/v1", kind, {"name": name, "namespace": "default"}, spec=spec))

    def scale(self, name: str, replicas: int) -> None:
        self.kube.patch("Deployment", name, {"spec": {"replicas": replicas}}, "default")

    def ordinary_pool(self, name: str) -> None:
        """Full of stateless pods, with Karpenter's default disruption settings."""
        self.pool(name)
        self.app(f"around-{name}", name, ORDINARY_POOL)
        self._filled.add(name)

    def wait_until_pools_are_full(self) -> None:
        for name in self._filled:
            self.wait_until_serving(f"around-{name}", ORDINARY_POOL, timeout=600)

    def database(self, name: str, pool="general", **options) -> None:
        """One pod with a cloud disk."""
        if pool not in self._filled:
            self.ordinary_pool(pool)
        self.kube.put_in_etcd(*objects.bound_volume(name, driver=self.cloud.driver))
        self.app(name, pool, kind="StatefulSet", claims=[name], **options)

    def local_volume(self, machine: Machine) -> str:
        """Returns the name of its claim."""
        name = f"{LOCAL}{machine.id}"
        _, volume, claim = objects.bound_volume(name)
        pinned = objects.local_volume(name, machine.name)["spec"]
        del volume["spec"]["csi"]
        volume["spec"] |= {key: pinned[key] for key in ("local", "nodeAffinity")}
        self.kube.put_in_etcd(volume, claim)
        return name

    def serving(self, app: str) -> list[Machine]:
        found = self.nodes.serving.items()
        return [instance for pod, instance in found if pod.startswith(f"{app}-") and instance.has_kubelet]

    def wait_until_serving(self, app: str, replicas=1, timeout=300) -> list[Machine]:
        return wait_until(lambda: len(found := self.serving(app)) == replicas and found, timeout, f"{app} to serve")

    def ended(self) -> list[Machine]:
        return [each for each in self.cloud.instances.values() if each.ended_by]
