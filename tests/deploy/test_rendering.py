"""What the chart renders, and what it refuses to."""

import re

import pytest
import yaml

from healer import __version__
from healer.cli.settings import Settings, load_settings
from healer.errors import InputError
from healer.policy_loader import default_policy, parse_policy
from tests.lab import chart

from .generated import MANIFEST, generate

ROLE_ARN = "arn:aws:iam::123456789012:role/healer"
SIDECAR = {"kind": "Sidecar", "karpenter": {"namespace": "healer"}}


def only(manifests, kind):
    [found] = [each for each in manifests if each["kind"] == kind]
    return found


def pod(manifests):
    return only(manifests, "Deployment")["spec"]["template"]


def environment(container):
    names = [each["name"] for each in container["env"]]
    assert len(names) == len(set(names))
    return {each["name"]: each.get("value", each.get("valueFrom")) for each in container["env"]}


def test_generated_files_have_not_drifted():
    wanted = dict(generate())
    stale = [str(path) for path, text in wanted.items() if not path.exists() or path.read_text() != text]
    assert stale == [], "run deploy/render"
    assert set(MANIFEST.parent.glob("*/*")) <= wanted.keys()


def test_helm_lint_passes():
    assert "0 chart(s) failed" in chart.helm("lint", "--strict", chart.CHART).stdout


def test_the_package_the_chart_the_image_and_the_changelog_agree_on_the_version():
    own = yaml.safe_load((chart.CHART / "Chart.yaml").read_text())
    assert own["version"] == own["appVersion"] == __version__
    assert pod(chart.render())["spec"]["containers"][0]["image"] == f"karpenter-healer:{__version__}"
    assert f"karpenter-healer:{__version__}" in (chart.DEPLOY / "sidecar" / "karpenter-values.yaml").read_text()
    assert re.findall(r"\n## (\S+)", (chart.DEPLOY.parent / "CHANGELOG.md").read_text())[0] == __version__


def test_no_template_depends_on_the_clock_chance_or_more_of_the_cluster_than_its_version():
    varying = r"\b(lookup|now|rand[A-Z]\w*|uuidv4|gen[A-Z]\w*|APIVersions|Revision|IsUpgrade|IsInstall)\b"
    actions = re.findall(r"\{\{.*?\}\}", "".join(path.read_text() for path in chart.CHART.glob("templates/*")), re.S)
    assert actions
    assert [action for action in actions if re.search(varying, action)] == []


def test_with_no_values_it_is_a_dry_run_off_karpenters_nodes():
    manifests = chart.render(release="doc")
    spec = pod(manifests)["spec"]
    assert "--dry-run" in spec["containers"][0]["args"]
    assert spec["serviceAccountName"] == only(manifests, "ServiceAccount")["metadata"]["name"] == "doc"
    assert spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
    assert spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"] == [
        {"matchExpressions": [{"key": "karpenter.sh/nodepool", "operator": "DoesNotExist"}]}
    ]
    assert only(manifests, "ConfigMap")["data"]["policy.yaml"] == "version: 1\n"
    rules = [rule for each in manifests for rule in each.get("rules", ())]
    writes = [rule for rule in rules if not {"get", "list", "watch"}.issuperset(rule["verbs"])]
    assert [rule["resources"] for rule in writes] == [["configmaps"], ["configmaps"]]  # its own records


@pytest.mark.parametrize(
    ("values", "replicas"), [({}, 1), ({"dryRun": False}, 2), ({"dryRun": False, "deployment": {"replicas": 0}}, 0)]
)
def test_only_a_healing_deployment_has_a_standby(values, replicas):
    assert only(chart.render(values), "Deployment")["spec"]["replicas"] == replicas


def test_a_cronjob_neither_overlaps_nor_retries():
    spec = only(chart.render({"kind": "CronJob", "dryRun": False}), "CronJob")["spec"]
    job = spec["jobTemplate"]["spec"]
    assert (spec["concurrencyPolicy"], job["backoffLimit"], job["activeDeadlineSeconds"]) == ("Forbid", 0, 600)
    assert job["template"]["spec"]["containers"][0]["args"] == ["run", "--once", "--output=table"]


def test_a_new_policy_reaches_the_pods_without_restarting_them():
    before, after = pod(chart.render()), pod(chart.render({"policy": {"paused": True}}))
    container = after["spec"]["containers"][0]
    [mount] = [each for each in container["volumeMounts"] if each["name"] == "policy"]
    assert before == after
    assert "subPath" not in mount
    assert environment(container)["HEALER_POLICY"] == f"{mount['mountPath']}/policy.yaml"


def test_helms_yaml_does_not_change_a_policys_meaning():
    text = """
    rules:
      ghost-node: {mode: off}
      stuck-volume:
      not-ready-node:
        conditions: [{type: KernelDeadlock, status: True, after: 5m}, {type: Ready, status: [False, Unknown]}]
        overrides: [{selector: "karpenter.sh/nodepool in (gpu, training)", mode: Report, conditions: null}]
    limits: {unhealthyPercent: 12.5%, cleanupsPerPass: 1000000}
    windows: [{days: [Mon], from: 09:00, to: 17:30}]
    """
    rendered = only(chart.render(f"policy:{text}"), "ConfigMap")["data"]["policy.yaml"]
    assert parse_policy(rendered.encode(), "rendered") == parse_policy(text.encode(), "written") != default_policy()


def test_values_become_settings_that_healer_accepts(monkeypatch):
    values = {
        "clusterName": "prod",
        "aws": {"accountId": "012345678901", "regions": ["eu-west-1", "us-east-1"]},
        "azure": {"endpoint": "https://arm.example", "resourceGroups": ["sub/group"]},
        "deployment": {"host": "[::]", "port": 9000, "statusPage": True, "interval": "2m"},
        "webhook": {"secretName": "hook"},
        "env": [{"name": "HEALER_LOG_LEVEL", "value": "debug"}],
    }
    env = environment(pod(chart.render(values))["spec"]["containers"][0])
    assert {name.removeprefix("HEALER_").lower() for name in env} <= Settings.model_fields.keys()
    assert env.pop("HEALER_WEBHOOK_URL") == {"secretKeyRef": {"name": "hook", "key": "url"}}
    assert env.pop("HEALER_NODE_NAME") == {"fieldRef": {"fieldPath": "spec.nodeName"}}
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    settings = load_settings({})
    assert (settings.address, settings.aws_account_id, settings.log_level) == (("::", 9000), "012345678901", "debug")
    assert (len(settings.scopes), settings.status_page, settings.interval.seconds) == (3, True, 120)


def test_irsa_never_falls_back_on_the_nodes_role():
    manifests = chart.render({"aws": {"roleArn": ROLE_ARN}})
    assert only(manifests, "ServiceAccount")["metadata"]["annotations"]["eks.amazonaws.com/role-arn"] == ROLE_ARN
    assert environment(pod(manifests)["spec"]["containers"][0])["AWS_EC2_METADATA_DISABLED"] == "true"


def test_azure_workload_identity_marks_both_account_and_pod():
    manifests = chart.render({"azure": {"clientId": "abc"}})
    assert only(manifests, "ServiceAccount")["metadata"]["annotations"] == {"azure.workload.identity/client-id": "abc"}
    assert pod(manifests)["metadata"]["labels"]["azure.workload.identity/use"] == "true"


def test_a_network_policy_admits_nobody_unasked_and_spares_the_pod_identity_agent():
    values = {"networkPolicy": {"enabled": True}, "aws": {"podIdentity": True}}
    spec = only(chart.render(values), "NetworkPolicy")["spec"]
    assert "Ingress" in spec["policyTypes"]
    assert "ingress" not in spec
    assert {"ipBlock": {"cidr": "169.254.170.23/32"}} in spec["egress"][1]["to"]


def test_nothing_is_mistaken_for_karpenter_or_for_healers_state():
    manifests = chart.render({"dryRun": False, "dashboard": {"enabled": True}}, release="karpenter")
    labels = [each["metadata"]["labels"] for each in manifests]
    assert {(each["app.kubernetes.io/name"], each["app.kubernetes.io/managed-by"]) for each in labels} == {
        ("healer", "Helm")
    }


def test_releases_of_one_name_in_two_namespaces_share_no_object():
    values = {"dryRun": False, "policy": {"crds": {"sources": [{"type": "helm"}]}}}
    first, second = (
        {(chart.collection(each), each["metadata"]["name"]) for each in chart.render(values, namespace=namespace)}
        for namespace in ("a", "b")
    )
    assert not first & second


def test_the_sidecars_two_halves_fit():
    karpenter = yaml.safe_load((chart.DEPLOY / "sidecar" / "karpenter-values.yaml").read_text())
    values = yaml.safe_load((chart.DEPLOY / "sidecar" / "healer-values.yaml").read_text())
    manifests = chart.render(values | {"serviceMonitor": {"enabled": True}}, namespace="kube-system")
    [container] = karpenter["controller"]["sidecarContainer"]
    [port] = container["ports"]
    assert karpenter["extraVolumes"][0]["configMap"]["name"] == only(manifests, "ConfigMap")["metadata"]["name"]
    assert only(manifests, "Service")["spec"]["ports"][0]["targetPort"] == port["name"]
    assert environment(container)["HEALER_LISTEN"] == f":{port['containerPort']}"
    assert ("--dry-run" in container["args"]) == values["dryRun"]
    assert {subject["name"] for each in manifests for subject in each.get("subjects", ())} == {"karpenter"}
    assert not {"ServiceAccount", "Deployment", "CronJob"} & {each["kind"] for each in manifests}


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"dryrun": False}, "dryrun"),
        ({"dryRun": "false"}, "dryRun"),
        ({"dryRun": None}, "dryRun"),
        ({"kind": "DaemonSet"}, "kind"),
        ({"aws": {"accountId": 123456789012}}, "accountId"),
        ({"aws": {"roleArn": ROLE_ARN, "podIdentity": True}}, "not both"),
        ({"policy": {"rules": {"ghost-nodes": {"mode": "report"}}}}, "ghost-nodes"),
        ({"policy": {"rules": {"ghost-node": {"overrides": [{"selector": "a", "mod": "heal"}]}}}}, "mod"),
        ({"policy": {"rules": {"ghost-node": {"mode": True}}}}, "is not a mode"),
        ({"dryRun": False, "admissionPolicy": {"enabled": False}}, "create any CRD"),
        ({"kind": "CronJob", "serviceMonitor": {"enabled": True}}, "serves no metrics"),
        ({"kind": "Sidecar"}, "Karpenter's namespace"),
        ({"prometheusRule": {"alerts": {"HealerDwon": {"enabled": False}}}}, "HealerDwon"),
        ({"policy": {"notifications": [{"selector": "a", "urlFrom": "DATA_HOOK"}]}}, "DATA_HOOK"),
        (SIDECAR | {"networkPolicy": {"enabled": True}}, "Karpenter's network"),
    ],
)
def test_values_that_would_mislead_are_refused(values, complaint):
    with pytest.raises(chart.HelmError, match=complaint):
        chart.render(values)


@pytest.mark.parametrize(
    "values",
    [
        {"admissionPolicy": {"enabled": False, "allowAnyCrd": True}},
        {"admissionPolicy": {"enabled": False}, "policy": {"rules": {"missing-crd": {"mode": "report"}}}},
    ],
)
def test_a_cluster_without_admission_policies_can_still_heal(values):
    kinds = {each["kind"] for each in chart.render(values | {"dryRun": False})}
    assert "Deployment" in kinds
    assert not {kind for kind in kinds if "Admission" in kind}


def test_the_values_in_the_monitoring_guide_render():
    blocks = re.findall(r"```yaml\n(.*?)```", (chart.DEPLOY.parent / "docs" / "monitoring.md").read_text(), re.S)
    kinds = {each["kind"] for block in blocks for each in chart.render(yaml.safe_load(block))}
    assert {"Deployment", "ServiceMonitor", "PrometheusRule", "NetworkPolicy"} <= kinds


def test_the_usual_values_reach_their_objects():
    relabeling = {"targetLabel": "cluster", "replacement": "eu"}
    manifests = chart.render(
        {
            "commonLabels": {"team": "platform"},
            "serviceAccount": {"create": False, "name": "ours"},
            "serviceMonitor": {"enabled": True, "relabelings": [relabeling]},
            "prometheusRule": {"enabled": True, "alertLabels": {"route": "ops"}, "runbookUrl": "https://x.example/r"},
            "dashboard": {"enabled": True, "annotations": {"grafana_folder": "Nodes"}},
        }
    )
    of = {each["kind"]: each for each in manifests}
    assert {each["metadata"]["labels"]["team"] for each in manifests} == {"platform"}
    assert "ServiceAccount" not in of and of["ClusterRoleBinding"]["subjects"][0]["name"] == "ours"
    assert of["Deployment"]["spec"]["template"]["spec"]["serviceAccountName"] == "ours"
    assert of["ServiceMonitor"]["spec"]["endpoints"][0]["relabelings"] == [relabeling]
    for rule in of["PrometheusRule"]["spec"]["groups"][0]["rules"]:
        assert rule["labels"]["route"] == "ops" and rule["annotations"]["runbook_url"].startswith(
            "https://x.example/r#"
        )
    assert {"grafana_folder": "Nodes"} in [each["metadata"].get("annotations") for each in manifests]


def test_an_alert_can_be_changed_or_switched_off():
    changes = {"HealerDown": {"enabled": False}, "HealerPodsHeld": {"for": "5m", "labels": {"severity": "page"}}}
    values = {"prometheusRule": {"enabled": True, "alertLabels": {"team": "nodes"}, "alerts": changes}}
    rules = {each["alert"]: each for each in only(chart.render(values), "PrometheusRule")["spec"]["groups"][0]["rules"]}
    held = rules["HealerPodsHeld"]
    assert ("HealerDown" in rules, held["for"], held["labels"]) == (False, "5m", {"severity": "page", "team": "nodes"})
    assert rules["HealerCannotScale"]["labels"] == {"severity": "critical", "team": "nodes"}


@pytest.mark.parametrize(
    ("policy", "good", "bad"),
    [
        ("rules: {not-ready-node: {after: %s}}", ["1h30m"], ["20", "20 minutes", "1.2.3h"]),
        ("windows: [{days: %s}]", ["[mon, Tuesday, thurs]"], ["[Mon-Fri]", "[]", "Mon"]),
        ("windows: [{from: %s, to: '23:00', timezone: America/Sao_Paulo}]", ["9:00"], ["9am", "25:00"]),
        ("limits: {unhealthyPercent: %s}", ["12.5%"], ["101", "half"]),
        ("limits: {disruptionsPerHour: %s}", ["'3'"], ["-1", "1.5"]),
        ("paused: %s", ["'yes'"], ["perhaps"]),
        ("version: %s", ["1"], ["2"]),
        ("karpenter: %s", ["{version: v1.7.1, provider: azure}"], ["{version: 1.7}", "{provider: gcp}"]),
        (
            "rules: {ghost-node: {overrides: [%s]}}",
            ["{selector: '!a,b notin (c, d)'}"],
            ["{mode: report}", "{selector: 'a: b'}"],
        ),
        (
            "rules: {not-ready-node: {conditions: %s}}",
            ["[{type: A, status: true}]"],
            ["[]", "[{type: A, status: Maybe}]"],
        ),
        ("crds: {sources: [%s]}", ["{type: url, template: 'https://a/{file}'}"], ["{type: url}", "{type: git}"]),
    ],
)
def test_the_chart_refuses_what_healer_would_and_no_more(policy, good, bad):
    for text in (policy % each for each in good):
        assert parse_policy(text.encode(), "values") and chart.render(f"policy: {{{text}}}")
    for text in (policy % each for each in bad):
        with pytest.raises(InputError):
            parse_policy(text.encode(), "values")
        with pytest.raises(chart.HelmError, match="schema"):
            chart.render(f"policy: {{{text}}}")


@pytest.mark.parametrize("reads_log", [True, False])
def test_karpenters_log_is_granted_only_on_request_and_only_in_its_namespace(reads_log):
    rendered = chart.render({"karpenter": {"namespace": "karpenter", "readLog": reads_log}})
    granting = [
        (each["kind"], each["metadata"].get("namespace"))
        for each in rendered
        for rule in each.get("rules") or ()
        if "pods/log" in rule["resources"]
    ]
    assert granting == [("Role", "karpenter")] * reads_log
