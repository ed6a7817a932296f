"""healer as the chart starts it: the pod's arguments, variables, policy and token. The test plays the kubelet."""

import shutil
import subprocess
import urllib.request
from urllib.parse import urlsplit

import pytest

from tests.lab import chart, ec2
from tests.lab.background import free_port
from tests.lab.binaries import binary

NAMESPACE = "healer"


class Pod:
    def __init__(self, lab, values):
        self.lab, self.port = lab, free_port()
        values = {"deployment": {"host": "127.0.0.1", "port": self.port}, "cronJob": {"output": "json"}} | values
        values |= {"aws": {"accountId": ec2.ACCOUNT}}
        self.helm("install", "healer", chart.CHART, "--create-namespace", values=values)
        spec = lab.kube.get(values["kind"], "healer", NAMESPACE)["spec"]
        template = spec.get("jobTemplate", {"spec": spec})["spec"]["template"]
        [self.container] = template["spec"]["containers"]

        mounts, server = lab.directory / "mounts", urlsplit(lab.kube_proxy.url)
        mounts.mkdir()
        shutil.copy(lab.services.certs.ca, mounts / "ca.crt")
        (mounts / "namespace").write_text(NAMESPACE)
        (mounts / "token").write_text(lab.kube.token(template["spec"]["serviceAccountName"], NAMESPACE))
        (mounts / "policy").write_text(lab.kube.get("ConfigMap", "healer-policy", NAMESPACE)["data"]["policy.yaml"])
        self.env = {each["name"]: each.get("value") for each in self.container["env"]} | {
            "KUBECONFIG": None,
            "KUBERNETES_SERVICE_HOST": server.hostname,
            "KUBERNETES_SERVICE_PORT": server.port,
            "HEALER_SERVICE_ACCOUNT_DIR": mounts,
            "HEALER_POLICY": mounts / "policy",
            "HEALER_NODE_NAME": "system-node",
        }

    def helm(self, *args, **options):
        chart.helm(*args, "-n", NAMESPACE, kubeconfig=self.lab.plane.admin_kubeconfig, **options)

    def start(self):
        return self.lab.start(*self.container["args"], env=self.env)

    def exec(self, *args):
        return self.lab.healer(*args, env=self.env)

    def passes(self, probe):
        url = f"http://127.0.0.1:{self.port}{self.container[probe]['httpGet']['path']}"
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5):
                return True
        except OSError:
            return False


def refusals(lab):
    return [entry for entry in lab.audit() if entry.code == 403]


@pytest.fixture
def ghost(lab):
    lab.karpenter()
    lab.healthy()
    return lab.machine(ready="Unknown", since="3h", instance="terminated", pods=1)


@pytest.mark.parametrize("kind", ["Deployment", "CronJob"])
@pytest.mark.parametrize("dry_run", [True, False], ids=["dry", "healing"])
def test_the_doctor_is_content(lab, ghost, kind, dry_run):
    pod = Pod(lab, {"kind": kind, "dryRun": dry_run})
    result = pod.exec("doctor", *(flag for flag in pod.container["args"] if flag in ("--dry-run", "--once")))
    assert result.code == 0, result


def test_a_dry_cronjob_reports_and_writes_nothing(lab, ghost):
    result = Pod(lab, {"kind": "CronJob"}).start().wait(120)
    assert (result.code, result.finding("ghost-node")["outcome"]) == (0, "planned"), result
    assert refusals(lab) == lab.audit_writes() == []
    assert ghost.untouched()


def test_a_deployment_passes_its_probes_and_heals(lab, ghost):
    pod = Pod(lab, {"kind": "Deployment", "dryRun": False})
    pod.start()
    lab.wait_until(lambda: all(map(pod.passes, ("startupProbe", "livenessProbe", "readinessProbe"))), 60)
    lab.wait_until(lambda: ghost.node() is None and ghost.claim() is None, 60)
    for command in (["status"], ["pause", "--reason", "a test"], ["resume"], ["report"]):
        result = pod.exec(*command)
        assert result.code == 0, result
    assert refusals(lab) == []


def test_a_cronjob_heals_and_the_documented_removal_leaves_nothing(lab, ghost):
    def left():
        found = [each["metadata"] for kind in ("ConfigMap", "Lease", "Event") for each in lab.kube.list(kind)]
        return [each["name"] for each in found if each["name"].startswith("healer")]

    pod = Pod(lab, {"kind": "CronJob", "dryRun": False})
    result = pod.start().wait(120)
    assert (result.code, result.finding("ghost-node")["outcome"], refusals(lab)) == (0, "healed", []), result

    pod.helm("uninstall", "healer")
    assert {"healer-state", "healer-actor"} < set(left())
    for line in (chart.DEPLOY.parent / "docs" / "operations.md").read_text().splitlines():
        if "managed-by=healer" in line:
            env = {"HOME": str(lab.home), "KUBECONFIG": str(lab.plane.admin_kubeconfig)}
            subprocess.run([binary("kubectl"), *line.split()[1:]], env=env, capture_output=True, check=True)
    assert left() == []
