"""Clusters that refuse some of healer's writes, as AKS Automatic does."""

import pytest

from tests.e2e.scenes import changes, ghost, is_cleared, log_lines, on_cloud, sick
from tests.lab import admission, chart
from tests.lab.admission import enforcing

VALUES = chart.DEPLOY / "values"


def test_a_refused_taint_and_pod_cost_only_themselves(lab):
    on_cloud(lab, "azure")
    alive, dead = lab.machine(cloud="azure", pods=1), ghost(lab, cloud="azure", pods=2)
    dead.add_pod("coredns-1", namespace="kube-system")
    dead.add_volume()
    with enforcing(lab, "no-taints", "protected-namespaces"):
        run = lab.run()

    assert (run.code, run.finding(dead.name)["outcome"]) == (0, "started")  # until the volume has detached
    assert (dead.node(), dead.claim()) == (None, None)
    assert [pod["metadata"]["name"] for pod in dead.pods()] == ["coredns-1"]
    assert all("deletionTimestamp" in each["metadata"] for each in dead.attachments())
    told = run.finding(dead.name)["message"]
    assert "no-taints" in told and "protected-namespaces" in told and "coredns-1" in told
    assert alive.untouched()


def test_a_webhook_that_is_down_does_not_keep_the_node(lab):
    dead = ghost(lab)
    message = 'Internal error occurred: failed calling webhook "pods.example.com": no endpoints available'
    lab.kube_proxy.fail("DELETE .*/pods/", 500, message=message)
    run = lab.run()
    assert (run.finding(dead.name)["outcome"], dead.node()) == ("healed", None)
    assert "pods.example.com" in run.stdout


def test_a_refused_disruption_goes_no_further(lab):
    lab.healthy(3)
    node = sick(lab)
    message = "ValidatingAdmissionPolicy 'frozen' with binding 'frozen' denied request: not this week"
    lab.kube_proxy.fail("DELETE .*/nodeclaims/", 403, message=message)
    finding = lab.run().finding(node.name)
    assert (finding["reason"], "frozen" in finding["message"]) == ("AdmissionRefused", True)
    assert (node.state(), len(node.pods())) == ("running", 1)


def test_a_pod_with_a_finalizer_is_force_deleted_once(lab):
    dead = ghost(lab, pods=0)
    dead.add_pod("job-1", finalizers=["batch.kubernetes.io/job-tracking"])
    runs = [lab.run() for _ in range(3)]
    assert [each for each in changes(lab) if each[1] == "pods"] == [("delete", "pods", "job-1")]
    assert sum("job-1" in str(line.get("pods")) for run in runs for line in log_lines(run.stderr)) == 1
    assert runs[-1].findings == []


def test_doctor_finds_refusals_by_dry_runs_and_changes_nothing(lab):
    lab.karpenter()
    node = lab.machine(pods=1)
    node.add_pod("coredns-1", namespace="kube-system")
    assert "it refused no step" in lab.healer("doctor").stdout
    with enforcing(lab, "no-taints", "protected-namespaces"):
        said = lab.healer("doctor").stdout
    assert "no-taints" in said and "protected-namespaces" in said
    assert node.untouched() and not any("deletionTimestamp" in pod["metadata"] for pod in node.pods())
    assert len(node.pods()) == 2


@pytest.mark.parametrize(
    ("file", "policies", "own"),
    [
        ("aks-automatic.yaml", admission.AKS_AUTOMATIC, {"azure": {"clientId": "a", "tenantId": "b"}}),
        ("eks-auto-mode.yaml", admission.EKS_AUTO_MODE, {"aws": {"accountId": "123456789012"}}),
    ],
)
def test_managed_clusters_refuse_the_defaults_and_take_their_values_file(lab, file, policies, own):
    def install(*files):
        flags = ("-n", "healer", "--create-namespace", *files)
        chart.helm(
            "upgrade", "--install", "healer", chart.CHART, *flags, values=own, kubeconfig=lab.plane.admin_kubeconfig
        )

    with enforcing(lab, *policies):
        with pytest.raises(chart.HelmError, match="ValidatingAdmissionPolicy"):
            install()
        install("-f", VALUES / file)
    assert lab.kube.get("Deployment", "healer", "healer")


def test_hosted_nodes_are_left_alone(lab):
    on_cloud(lab, "azure")
    hosted = ghost(
        lab, cloud="azure", karpenter=False, taints=[{"key": "kubernetes.azure.com/hostedvm", "effect": "NoSchedule"}]
    )
    ours = ghost(lab, cloud="azure")
    assert set(lab.run().outcomes) == {ours.name}
    assert is_cleared(ours) and hosted.untouched()
