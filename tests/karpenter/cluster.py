"""One cluster: a real control plane and Karpenter, with healer beside them under its chart's own role."""

import json
import os
import socket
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

from .aws import IMAGE, REGION, SUBNET, Aws, Instance
from .controller import Controller
from .nodes import POOL, Nodes

OWN_BOOKS = ("leases", "configmaps")


class Cluster(ExitStack):
    def __init__(self, directory: Path, program: Path, version: str, gates: str = ""):
        super().__init__()
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "Karpenter listens on every interface"
        self.directory, self.certs = directory, Certs(directory)
        self.plane = self.enter_context(closing(ControlPlane(directory, self.certs)))
        self.kube, self.aws = self.plane.kube, self.enter_context(closing(Aws()))
        self.crds = CrdInstaller(self.kube)
        self.crds.install(crds.release("aws-v1.12.1"))
        self.plane.start_scheduler_and_every_controller()
        self.karpenter = Controller(program, directory, self.plane.admin_kubeconfig, self.aws.url, gates)
        self.callback(self.karpenter.stop)
        self.nodes = Nodes(self.kube, self.aws)
        self.callback(self.nodes.stop)
        self.nodes.is_ready = lambda pod: pod["metadata"]["namespace"] != "kube-system" or self.karpenter.keep_running()
        self.aws.launch({"kubernetes.io/cluster/prod": "owned"}).born -= 3600
        deployment = karpenter.deployment(version, gates=gates)
        deployment["spec"]["template"]["spec"]["tolerations"] = [{"key": "CriticalAddonsOnly", "operator": "Exists"}]
        self.kube.create(deployment)
        spec = {"amiFamily": "AL2023", "amiSelectorTerms": [{"id": IMAGE}], "instanceProfile": "nodes"}
        spec |= {"subnetSelectorTerms": [{"id": SUBNET["subnetId"]}], "securityGroupSelectorTerms": [{"id": "sg-0a"}]}
        self.kube.create(objects.resource("karpenter.k8s.aws/v1", "EC2NodeClass", {"name": "default"}, spec=spec))
        self.healer: Process | None = None

    def start_healer(self, program: Path = HEALER, policy: dict | None = None, interval="60s") -> None:
        for manifest in chart.render({"dryRun": False}, "healer", "kube-system"):
            if manifest["kind"] in chart.ACCESS_KINDS:
                self.kube.request("POST", chart.collection(manifest), manifest)
        home = self.directory / "healer"
        home.mkdir()
        login = kubeconfig(self.plane.url, self.certs.ca, self.kube.token("healer", "kube-system"))
        (home / "kubeconfig").write_text(json.dumps(login))
        env = {"PATH": os.defpath, "HOME": str(home), "KUBECONFIG": str(home / "kubeconfig")}
        env |= {"AWS_ENDPOINT_URL": self.aws.url, "AWS_ACCESS_KEY_ID": "HEALER", "AWS_SECRET_ACCESS_KEY": "lab"}
        env |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": REGION, "HEALER_NAMESPACE": "kube-system"}
        env |= {"HEALER_LISTEN": f"127.0.0.1:{free_port()}", "HEALER_LOG_FORMAT": "json"}
        (home / "policy.yaml").write_text(json.dumps({"version": 1} | (policy or {})))
        self.healer = Process([program, "run", "--policy", "policy.yaml", "--interval", interval], env, home, home)
        self.callback(self.healer.kill)
        wait_until(lambda: "pass ended" in self.healer.stderr, 120, "healer's first pass")

    def findings(self) -> list[dict]:
        return [line for line in log_lines(self.healer.stderr) if line["event"] == "finding"]

    def healers_writes(self) -> list:
        return [each for each in read_audit(self.plane.audit_log, 0) if each.write and each.resource not in OWN_BOOKS]

    def pool(self, name: str, *, consolidate_after="0s", **template) -> None:
        spec = karpenter.pool(name)["spec"]
        spec["template"]["spec"] |= template
        spec["disruption"] = {"consolidateAfter": consolidate_after}
        self.kube.create(objects.resource("karpenter.sh/v1", "NodePool", {"name": name}, spec=spec))

    def app(self, name: str, pool: str, replicas=1, *, kind="Deployment", claims=()) -> None:
        """Each of its pods fills a machine."""
        pod = objects.pod(name, None, claims=claims, requests={"cpu": "1500m"})["spec"] | {"nodeSelector": {POOL: pool}}
        labels = {"app": name}
        spec = {"replicas": replicas, "selector": {"matchLabels": labels}}
        spec |= {"template": {"metadata": {"labels": labels}, "spec": pod}}
        self.kube.create(objects.resource("apps/v1", kind, {"name": name, "namespace": "default"}, spec=spec))

    def scale(self, name: str, replicas: int) -> None:
        self.kube.patch("Deployment", name, {"spec": {"replicas": replicas}}, "default")

    def database(self, name: str) -> None:
        """One pod with a volume, in a pool of its own."""
        self.pool(name)
        self.kube.put_in_etcd(*objects.bound_volume(name))
        self.app(name, name, kind="StatefulSet", claims=[name])

    def serving(self, app: str) -> list[Instance]:
        found = self.nodes.serving.items()
        return [instance for pod, instance in found if pod.startswith(f"{app}-") and instance.has_kubelet]

    def wait_until_serving(self, app: str, replicas=1, timeout=300) -> list[Instance]:
        return wait_until(lambda: len(found := self.serving(app)) == replicas and found, timeout, f"{app} to serve")

    def ended(self) -> list[Instance]:
        return [each for each in self.aws.instances.values() if each.ended_by]
