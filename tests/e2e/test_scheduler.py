"""healer's comparison of a pod with a node, against the real kube-scheduler's, over generated pairs."""

import json
import random
from collections import Counter

from healer.diagnosis.fit import unmet_terms
from healer.offline.load import load_saved
from healer.policy_loader import default_policy
from healer.safety.view import view_of
from tests.lab import objects

PAIRS = 600
ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# The scheduler stops at the first filter that refuses. Each of its phrases, with the code that healer must then give.
REFUSALS = {
    "taint": {"Taint"},
    "unschedulable": {"Taint"},
    "Pod's node affinity/selector": {"NoMatchingPool"},
    "Insufficient": {"TooLarge"},
    "Too many pods": {"TooLarge"},
    "PersistentVolume's node affinity": {"Volume"},
    "persistentvolume": {"Volume"},
    "pod affinity rules": {"Topology"},
    "anti-affinity rules": {"Topology"},
    "topology spread": {"Topology"},
}


class Pair:
    """One node, a second for other pods to run on, and a pod that may use only the first."""

    def __init__(self, number):
        self.random = random.Random(number)
        self.name = f"pair-{number}"
        self.others = [objects.namespace(self.name)]
        self.node = self._node(self.name)
        self.others.append(self._node(f"{self.name}-other"))
        for each in range(self.random.randrange(3)):
            requests = {"cpu": self.pick("100m", "0.5"), "memory": self.pick("256Mi", "1G")}
            self._run(f"agent-{each}", self.name, daemon=True, requests=requests, phase=self.pick("Running", "Failed"))
        self.pod = objects.pending_pod(
            "asking", namespace=self.name, labels={"app": self.pick("a", "b")}, **self._volumes()
        )
        self.pod["spec"] |= self._placement() | self._requests()

    def pick(self, *choices):
        return self.random.choice(choices)

    def sometimes(self, share=0.2):
        return self.random.random() < share

    def _run(self, name, node, **options):
        self.others.append(objects.pod(name, node, namespace=self.name, **options))

    def _node(self, name):
        labels = {ZONE: self.pick("a", "b"), "disk": self.pick("ssd", "hdd", ""), "cores": self.pick("2", "16", "x")}
        labels = {key: value for key, value in labels.items() if not self.sometimes(0.15)}
        taint = {
            "key": "team",
            "value": self.pick("x", ""),
            "effect": self.pick("NoSchedule", "NoExecute", "PreferNoSchedule"),
        }
        taints = [taint] if self.sometimes(0.3) else []
        node = objects.node(name, None, labels=labels | {"kubernetes.io/hostname": name}, taints=taints)
        node["spec"]["unschedulable"] = self.sometimes(0.04)
        room = {"cpu": self.pick("2", "1930m"), "memory": "4Gi", "pods": self.pick("2", "29", "29", "29")}
        node["status"]["allocatable"] = room | ({"example.com/gpu": "1"} if self.sometimes(0.5) else {})
        return node

    def _expression(self):
        return self.pick(
            {"key": ZONE, "operator": self.pick("In", "NotIn"), "values": self.pick(["a"], ["a", "b"])},
            {"key": "disk", "operator": self.pick("Exists", "DoesNotExist")},
            {"key": "disk", "operator": self.pick("In", "NotIn"), "values": [self.pick("ssd", "")]},
            {"key": "cores", "operator": self.pick("Gt", "Lt"), "values": [self.pick("2", "8")]},
        )

    def _pod_term(self):
        selector = {"matchLabels": {"app": self.pick("a", "b")}}
        return {"topologyKey": self.pick(ZONE, "kubernetes.io/hostname", "disk"), "labelSelector": selector}

    def _placement(self):
        itself = [{"key": "metadata.name", "operator": "In", "values": [self.name]}]
        terms = [{"matchFields": itself}]
        if self.sometimes(0.3):
            sizes = self.pick([1], [2], [1, 2])
            terms = [{"matchFields": itself, "matchExpressions": [self._expression() for _ in range(n)]} for n in sizes]
        affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
        for kind in ("podAffinity", "podAntiAffinity"):
            if self.sometimes():
                affinity[kind] = {REQUIRED: [self._pod_term()]}
                node = self.pick(self.name, f"{self.name}-other")
                self._run(kind.lower(), node, labels={"app": self.pick("a", "b")})
        toleration = self.pick(
            {"operator": "Exists"}, {"key": "team", "value": "x"}, {"key": "team", "operator": "Exists"}
        )
        spread = self._pod_term() | {"maxSkew": 9, "whenUnsatisfiable": self.pick("DoNotSchedule", "ScheduleAnyway")}
        return objects.compact(
            affinity=affinity,
            nodeSelector={"disk": "ssd"} if self.sometimes(0.1) else None,
            tolerations=[toleration | {"effect": self.pick("", "NoSchedule")}] if self.sometimes(0.5) else None,
            topologySpreadConstraints=[spread] if self.sometimes() else None,
        )

    def _container(self, name, **more):
        requests = {"cpu": self.pick("0", "250m", "0.5", "1"), "memory": self.pick("1Gi", "5e8", "128Mi", "1500M")}
        gpu = {"example.com/gpu": "1"} if self.sometimes(0.05) else {}
        return {"name": name, "image": "app", "resources": {"requests": requests | gpu, "limits": gpu}, **more}

    def _requests(self):
        starts = [
            self._container(f"init-{n}", **self.pick({}, {"restartPolicy": "Always"}))
            for n in range(self.pick(0, 0, 2))
        ]
        containers = [self._container(f"main-{n}") for n in range(self.pick(1, 2))]
        overhead = {"cpu": "250m"} if self.sometimes() else None
        return objects.compact(containers=containers, initContainers=starts, overhead=overhead)

    def _volumes(self):
        claims = [f"{self.name}-{n}" for n in range(self.pick(0, 0, 0, 1, 2))]
        for name in claims:
            _, volume, claim = objects.bound_volume(name, self.name)
            zones = self.pick([["a"]], [["b"]], [["a"], ["b"]])
            terms = [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": each}]} for each in zones]
            volume["spec"]["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
            self.others += self.pick([claim], [], *[[volume, claim]] * 10)
        return {"claims": claims}


def test_healer_names_a_term_wherever_the_scheduler_refuses_and_nowhere_else(lab):
    pairs = [Pair(number) for number in range(PAIRS)]
    for pair in pairs:
        lab.kube.put_in_etcd(*pair.others, pair.node, pair.pod | {"status": {"phase": "Pending"}})
    lab.plane.start_scheduler()

    def verdicts():
        pods = lab.kube.list("Pod", fieldSelector="metadata.name=asking")
        return all(pod["status"].get("conditions") for pod in pods) and {
            pod["metadata"]["namespace"]: pod["status"]["conditions"][0].get("message") for pod in pods
        }

    refusals = lab.wait_until(verdicts, 240, "the scheduler to judge every pod")
    for pair in pairs:
        pair.pod["status"]["conditions"][0]["message"] = refusals[pair.name] or ""
    items = [item for pair in pairs for item in (*pair.others, pair.node, pair.pod)]
    (dump := lab.directory / "pairs.json").write_text(json.dumps({"kind": "List", "items": items}))
    view = view_of(load_saved([str(dump)]).snapshot, default_policy())
    seen = Counter()
    for pod in view.snapshot.pending_pods:
        unmet = unmet_terms(pod, view.nodes[pod.namespace], view)
        refusal = refusals[pod.namespace]
        assert bool(unmet) == bool(refusal), (pod.namespace, refusal, unmet)
        phrases = [phrase for phrase in REFUSALS if phrase in (refusal or "")]
        assert all(REFUSALS[phrase] & {each.code for each in unmet} for phrase in phrases), (refusal, unmet)
        seen.update(phrases if refusal else ["bound"])
    print(seen)
    assert seen.keys() == {"bound", *REFUSALS} and seen["bound"] > PAIRS // 5
