"""The commands as a person meets them."""

import json
import os
import pty
import subprocess
import sys

import pytest

from tests.e2e.scenes import OVERLAYS, changes, ghost, healing, is_cleared, sick
from tests.lab import ec2
from tests.lab.background import free_port
from tests.lab.command import HEALER


def words(result):
    return " ".join(result.stdout.split())


def on_a_terminal(lab, *args, env):
    ours, theirs = pty.openpty()
    environment = lab.environment({"TERM": "xterm-256color", "COLUMNS": "80"} | env)
    with subprocess.Popen([HEALER, *args], env=environment, stdout=theirs, stderr=theirs):
        os.close(theirs)
        output = b""
        try:
            while chunk := os.read(ours, 65536):
                output += chunk
        except OSError:  # how Linux says that the other end has closed
            pass
    os.close(ours)
    return output.decode()


def test_all_is_well_says_what_it_covers_and_findings_fit_80_columns_with_a_persons_first(lab):
    lab.healthy(2)
    well = lab.healer("report", "--fail-on-findings")
    assert (well.code, well.stdout.splitlines()[0]) == (0, "prod: All is well: 2 nodes, 2 NodeClaims.")
    assert "rules ran, over Nodes" in well.stdout

    lab.machine(node=False, claim=False)
    sick(lab, name="n" * 200, reason="\x1b[2J[bold]cleared")
    ghost(lab, pods=5)
    table = lab.healer("report", "--fail-on-findings")
    assert table.code == 3 and max(map(len, table.stdout.splitlines())) <= 80
    order = ["- Instance i-", "its instance is terminated", "been NotReady"]
    assert sorted(order, key=words(table).index) == order
    assert "\x1b" not in table.stdout and "[bold]cleared" in table.stdout
    assert lab.run("--dry-run").json["dryRun"] and lab.audit_writes() == []


def test_a_terminal_gets_progress_and_colour_unless_no_color_is_set(lab):
    ghost(lab)
    assert "\x1b[1;36m- " in on_a_terminal(lab, "report", env={})
    plain = on_a_terminal(lab, "report", env={"NO_COLOR": "1"})
    assert "Listing" in plain and "36m" not in plain and "32m" not in plain


def test_an_expected_failure_is_one_message_with_what_to_do(lab):
    no_config = lab.healer("report", env={"KUBECONFIG": None})
    assert (no_config.code, no_config.stderr.count("\n"), "--kubeconfig" in no_config.stderr) == (2, 1, True)

    forbidden = lab.healer("report", token=lab.plane.tokens["nobody"])
    assert (forbidden.code, forbidden.stdout.count("error "), "healer doctor" in words(forbidden)) == (1, 1, True)

    assert "rejected the credentials" in words(lab.healer("report", token="expired"))

    config = lab.kubeconfig()
    config.write_text(config.read_text().replace(lab.kube_proxy.url, f"https://127.0.0.1:{free_port()}"))
    down = lab.run("--kubeconfig", config)
    assert (down.code, down.json["dryRun"], len(down.json["sources"])) == (1, False, 1)
    assert "Cannot reach the API server" in down.json["sources"][0]["error"]


@pytest.mark.parametrize(
    ("args", "env", "cause"),
    [
        (["--rule", "ghost-nodes"], {}, "Did you mean ghost-node?"),
        (["--context", "nowhere"], {}, "no context named 'nowhere'"),
        (["--policy", "absent.yaml"], {}, "absent.yaml: cannot read"),
        ([], {"HEALER_TIMEOUT": "5"}, "HEALER_TIMEOUT: the duration '5' needs a unit"),
        ([], {"HEALER_WEBHOOK_URL": "secret-path"}, "HEALER_WEBHOOK_URL: it is not an http"),
    ],
)
def test_bad_usage_exits_2_before_anything_is_touched(lab, args, env, cause):
    result = lab.run(*args, env=env)
    assert (result.code, cause in result.stderr, "secret-path" in result.stderr) == (2, True, False)
    assert lab.kube_proxy.requests == []


def test_an_exec_plugin_is_asked_again_when_its_token_is_rejected_and_its_failure_is_explained(lab):
    tokens, plugin, config = lab.home / "tokens", lab.home / "plugin.py", lab.kubeconfig()
    tokens.write_text(f"stale {lab.services.token}")
    plugin.write_text(
        "import json, pathlib, sys\n"
        f"file = pathlib.Path({str(tokens)!r})\n"
        "token, _, rest = file.read_text().partition(' ')\n"
        "file.write_text(rest)\n"
        "token or sys.exit('please log in')\n"
        "status = {'token': token, 'expirationTimestamp': '2100-01-01T00:00:00Z'}\n"
        "version = 'client.authentication.k8s.io/v1'\n"
        "print(json.dumps({'apiVersion': version, 'kind': 'ExecCredential', 'status': status}))"
    )
    data = json.loads(config.read_text())
    command = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": [str(plugin)]}
    data["users"][0]["user"] = {"exec": command}
    config.write_bytes(json.dumps(data).encode("utf-16"))

    assert lab.report("--kubeconfig", config).code == 0
    assert "please log in" in lab.report("--kubeconfig", config).json["sources"][0]["error"]


def test_a_reviewed_plan_does_only_what_it_planned_and_only_what_is_still_true(lab):
    lab.healthy(9)
    reviewed, recreated = ghost(lab), ghost(lab, name="recreated", claim=False)
    recovered, escalated = sick(lab, pool="one"), sick(lab, pool="two")
    plan = lab.cwd / "plan.json"
    plan.write_bytes(lab.report().stdout.encode("utf-16"))
    recovered.recover()
    lab.kube.delete("NodeClaim", escalated.claim_name)
    recreated, new = ghost(lab, name="recreated", claim=False), ghost(lab)

    run = lab.run("--plan", plan, policy=healing("not-ready-node", escalateAfter="0s"))

    reasons = {name: outcome[2] for name, outcome in run.outcomes.items()}
    assert reasons == {reviewed.name: None} | {each.name: "NotInPlan" for each in (recreated, new, escalated)}
    assert is_cleared(reviewed) and escalated.state() == "running"

    lab.clear_audit()
    plan.write_text(lab.report().stdout.replace(run.json["cluster"]["uid"], "another"))
    elsewhere = lab.run("--plan", plan)
    assert (elsewhere.code, "another cluster" in elsewhere.stderr, lab.audit_writes()) == (2, True, [])


def test_rule_narrows_a_pass(lab):
    lab.machine()
    dead, node = ghost(lab), sick(lab)
    assert set(lab.run("--rule", "ghost-node").outcomes) == {dead.name}
    assert node.untouched()


def test_explain_takes_any_name_of_a_machine_and_joins_its_views(lab):
    healthy, node = lab.machine(pods=1), sick(lab, since="5m", pool="gpu")
    node.add_volume(volume="pv-data")
    lab.event("SpotInterrupted", node.node(), "a warning")
    policy = {"rules": {"not-ready-node": {"overrides": [{"selector": "karpenter.sh/nodepool=gpu", "after": "1h"}]}}}

    for name in (node.claim_name, node.instance_id, node.provider_id):
        found = lab.healer("explain", name, "-o", "json", policy=policy).json
        assert [view["name"] for view in found["views"].values()] == [node.name, node.claim_name, node.instance_id]
    verdict = next(each for each in found["verdicts"] if each["rule"] == "not-ready-node")
    assert (verdict["verdict"], verdict["after"], "overrides[0]" in verdict["entry"]) == ("waiting", "1h", True)
    assert found["finding"]["due"] in found["next"]

    table = lab.healer("explain", node.name)
    assert all(part in table.stdout for part in ("SpotInterrupted", "pv-data", "NODECLAIM", "Pods (1)"))
    assert max(map(len, table.stdout.splitlines())) <= 80
    assert len(lab.healer("explain", healthy.name, "-o", "json").json["pods"]) == 1
    unknown = lab.healer("explain", node.claim_name + "x")
    assert (unknown.code, f"Did you mean {node.claim_name}" in unknown.stderr) == (2, True)
    assert lab.audit_writes() == []


def test_explain_tells_what_became_of_a_node_that_healer_removed(lab):
    dead = ghost(lab)
    lab.run()
    assert "The repair was done" in words(lab.healer("explain", dead.name))


def test_text_from_the_cluster_stays_text_in_an_explanation(lab):
    node = sick(lab, reason="<script>```")
    page, ticket = (lab.healer("explain", node.name, "-o", form).stdout for form in ("html", "markdown"))
    assert "&lt;script&gt;" in page and "<script>" not in page
    assert ticket.splitlines()[0] == ticket.splitlines()[-1] == "`" * 5


def test_a_fleet_is_read_with_each_clusters_credentials_and_one_that_is_down_spoils_nothing(lab):
    lab.karpenter("1.13.0", gates="NodeOverlay=true")
    lab.machine(account=ec2.OTHER_ACCOUNT)
    lab.remove_crd(OVERLAYS)
    config = lab.kubeconfig()
    data = json.loads(config.read_text())
    down = {"server": f"https://127.0.0.1:{free_port()}"}
    data["clusters"].append({"name": "down", "cluster": down})
    context = data["contexts"][0]["context"]
    data["contexts"] = [{"name": name, "context": context} for name in ("right", "wrong")]
    data["contexts"].append({"name": "down", "context": context | {"cluster": "down"}})
    config.write_text(json.dumps(data))
    env = lab.aws_profiles(default=ec2.ACCOUNT, theirs=ec2.OTHER_ACCOUNT) | {"KUBECONFIG": config}

    fleet = lab.report("--all-contexts", "--aws-profile", "right=theirs", env=env)

    assert (fleet.code, fleet.json.keys()) == (1, {"schemaVersion", "reports"})
    assert {each["cluster"]["context"]: each["complete"] for each in fleet.json["reports"]} == {
        "right": True,
        "wrong": False,
        "down": False,
    }
    table = lab.healer("report", "--context", "right", "--context", "down", "--aws-profile", "theirs", env=env)
    glance = table.stdout.split("\n\n")[0]
    assert OVERLAYS in glance and "stuck-spot-termination" in glance and max(map(len, table.stdout.splitlines())) <= 80
    assert (
        lab.report("--context", "right", "--aws-profile", "theirs", env=env).json.keys()
        == fleet.json["reports"][0].keys()
    )


@pytest.mark.parametrize("cloud", ["aws", "azure"])
def test_doctor_passes_with_the_charts_role_and_ends_no_machine(lab, cloud):
    lab.install_crds("aws-v1.14.1" if cloud == "aws" else "azure-v1.7.1")
    lab.karpenter("1.14.1" if cloud == "aws" else "1.7.1", cloud)
    machine = lab.machine(cloud=cloud)
    lab.arm_proxy.fail(
        "Microsoft.Authorization/permissions", 200, body={"value": [{"actions": ["Microsoft.Compute/*"]}]}
    )

    result = lab.healer("doctor")

    assert (result.code, "may terminate" in words(result), "it shows 1 of 1 live node" in words(result)) == (
        0,
        True,
        True,
    )
    assert machine.untouched() and not [change for change in changes(lab) if "DryRun=true" not in change]


def test_doctor_names_each_missing_permission_with_its_fix(lab):
    lab.machine()
    nobody = lab.healer("doctor", "--dry-run", "--once", "-o", "json", token=lab.plane.tokens["nobody"])
    failed = [check for check in nobody.json["checks"] if check["result"] == "failed"]
    assert nobody.code == 1 and all(check["fix"] for check in failed)
    assert "reporting needs to list nodes" in [check["detail"] for check in failed]
    assert not any("healing" in check["detail"] for check in failed)

    lab.ec2_proxy.fail("TerminateInstances", 403, code="UnauthorizedOperation")
    assert "Allow ec2:TerminateInstances" in words(lab.healer("doctor"))
    assert lab.healer("doctor", "--dry-run").code == 0
    assert "untrustworthy" in words(lab.healer("doctor", env=lab.aws_account()))
