"""Small clusters as kubectl prints them, and the report on them."""

import json

from healer.offline.load import load_saved
from healer.plan.result import PassResult
from healer.report.build import build_report
from tests.lab import karpenter, objects
from tests.unit.clusters import plan_of

ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
READY = {"Launched": True, "Registered": True, "Initialized": True}


class Dump:
    """It starts with Karpenter, and a pool named default of three healthy machines."""

    def __init__(self, folder, healthy=3):
        self.folder = folder
        self.items = [
            karpenter.deployment("1.12.0", "aws", replicas=1, ready=1),
            karpenter.node_class("default", "aws"),
        ]
        self.instances = []
        self.pool = self.add(karpenter.pool("default", "aws"))
        self.add(objects.pod("dns", "elsewhere", namespace="other"))
        self.healthy = [self.machine(f"healthy-{number}") for number in range(healthy)]

    def add(self, item):
        self.items.append(item)
        return item

    def machine(self, name, *, age="2d", agents=("cni", "csi"), stages=None, labels=None, pool="default", **options):
        """Return its Node. Its NodeClaim is the item before that."""
        instance = f"i-{len(self.instances):017x}"
        self.instances.append(
            {"InstanceId": instance, "State": {"Name": "running"}, "Placement": {"AvailabilityZone": "us-east-1a"}}
        )
        labels = {"karpenter.sh/nodepool": pool, ZONE: "us-east-1a", "kubernetes.io/hostname": name} | (labels or {})
        provider_id = f"aws:///us-east-1a/{instance}"
        conditions = {
            kind: value if isinstance(value, tuple) else (value, age)
            for kind, value in (READY | (stages or {})).items()
        }
        status = {"providerID": provider_id, "nodeName": name, "conditions": objects.conditions(conditions)}
        meta = objects.metadata(f"{pool}-{len(self.instances):05}", age=age, labels=labels)
        self.claim = self.add(objects.resource("karpenter.sh/v1", "NodeClaim", meta, spec={}, status=status))
        for agent in agents:
            self.add(objects.pod(f"{agent}-{len(self.instances)}", name, namespace="kube-system", daemon=True))
        self.add(objects.lease(name, renewed="1h" if options.get("ready") == "Unknown" else 0))
        return self.add(objects.node(name, provider_id, age=age, labels=labels, **options))

    def volume(self, name, zone):
        _, volume, _ = objects.bound_volume(name)
        term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
        volume["spec"]["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
        self.add(volume)

    def repeating(self, reason, about, message, source="kubelet", since="40m"):
        event = objects.event(reason, about, message, source=source, count=20)
        return self.add(event | {"firstTimestamp": objects.ago(since)})

    def log(self, *errors, name="karpenter.log"):
        usual = {"level": "ERROR", "time": objects.ago("1m"), "logger": "controller", "message": "Reconciler error"}
        (self.folder / name).write_text("".join(json.dumps(usual | error) + "\n" for error in errors))

    def snapshot(self):
        (self.folder / "cluster.json").write_text(json.dumps({"kind": "List", "items": self.items}))
        (self.folder / "ec2.json").write_text(json.dumps({"Reservations": [{"Instances": self.instances}]}))
        return load_saved([str(self.folder)]).snapshot

    def plan(self, policy=None, request=None):
        return plan_of(self.snapshot(), policy, request)

    def findings(self, policy=None):
        return build_report(PassResult.of_dry_run(self.plan(policy))).findings

    def finding(self, policy=None):
        (only,) = self.findings(policy)
        return only
