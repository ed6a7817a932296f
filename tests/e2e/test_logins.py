"""Kubeconfigs as people have them, and clouds that answer only in part."""

import json
import sys

import pytest

from tests.e2e.scenes import changes, ghost, is_cleared, on_cloud, reasons, sick
from tests.lab import ec2, identity

PLUGIN = """#!{python}
import json, os, sys
spec = json.loads(os.environ["KUBERNETES_EXEC_INFO"])["spec"]
print("Logging in to", spec["cluster"]["server"], file=sys.stderr)
print(json.dumps({{"status": {{"token": os.environ["TOKEN"]}}}}))
"""


def logged_in_as(lab, user, cluster=()):
    file = lab.kubeconfig()
    config = json.loads(file.read_text())
    config["users"][0]["user"] = user
    config["clusters"][0]["cluster"].update(cluster)
    file.write_text(json.dumps(config))
    return {"KUBECONFIG": file}


def test_impersonation_narrows_what_healer_may_do(lab):
    dead, admin = ghost(lab), lab.plane.tokens["admin"]
    assert lab.run(env=logged_in_as(lab, {"token": admin, "as": "nobody"})).code != 0
    assert dead.untouched()
    lab.run(env=logged_in_as(lab, {"token": admin, "as": identity.USER}))
    assert is_cleared(dead)


def test_a_plugin_beside_the_kubeconfig_gets_the_cluster_and_is_heard(lab):
    lab.healthy()
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./login", "provideClusterInfo": True}
    env = logged_in_as(lab, {"exec": plugin | {"env": [{"name": "TOKEN", "value": lab.services.token}]}})
    script = env["KUBECONFIG"].with_name("login")
    script.write_text(PLUGIN.format(python=sys.executable))
    script.chmod(0o755)
    report = lab.report(env=env)
    assert (report.code, report.stderr.count(f"Logging in to {lab.kube_proxy.url}")) == (0, 1)


@pytest.mark.parametrize(
    ("user", "cluster", "named"),
    [
        ({"auth-provider": {"name": "gcp"}}, {}, "auth-provider 'gcp'"),
        ({"token": "t", "as-groups": ["admins"]}, {}, "as-groups"),
        ({"token": "t"}, {"proxy-url": "socks5://127.0.0.1:9"}, "socks5"),
    ],
)
def test_what_healer_cannot_do_is_refused_by_name(lab, user, cluster, named):
    result = lab.healer("report", env=logged_in_as(lab, user, cluster))
    assert (result.code, named in result.stderr, lab.kube_proxy.matching(".")) == (2, True, [])


def test_a_loop_picks_up_rotated_aws_keys(lab):
    lab.healthy()
    env = lab.aws_profiles(default=ec2.ACCOUNT)
    file = lab.home / ".aws" / "credentials"
    good = file.read_text()
    file.write_text(good.replace(ec2.credentials()["AWS_ACCESS_KEY_ID"], "EXPIREDKEY"))
    lab.ec2_proxy.fail(lambda request: "EXPIREDKEY" in request.headers["Authorization"], 400, code="ExpiredToken")
    dead = ghost(lab)
    loop = lab.start("run", "--interval", "5s", "--listen", "127.0.0.1:0", env=env)
    lab.wait_until(lambda: "pass ended" in loop.stderr, 60)
    assert dead.untouched()
    file.write_text(good)
    lab.wait_until(lambda: is_cleared(dead), 60)


def test_a_role_is_assumed_in_the_clusters_region(lab):
    lab.machine(zone="eu-west-1a")
    env = lab.aws_profiles(base=ec2.ACCOUNT)
    role = f"role_arn = arn:aws:iam::{ec2.ACCOUNT}:role/healer\nsource_profile = base\n"
    (lab.home / ".aws" / "config").write_text(f"[profile ops]\n{role}")
    lab.report(env=env | {"AWS_PROFILE": "ops"})
    scopes = {"/".join(each.headers["Authorization"].split("/")[2:4]) for each in lab.ec2_proxy.requests}
    assert scopes == {"eu-west-1/sts", "eu-west-1/ec2"}


def test_a_profile_made_by_aws_login_gets_a_way_out(lab):
    lab.healthy()
    env = lab.aws_profiles()
    (lab.home / ".aws" / "config").write_text("[default]\nlogin_session = arn:aws:iam::123456789012:user/ops\n")
    report = lab.report(env=env)
    assert (report.code, "aws configure export-credentials" in report.stdout) == (1, True)


def test_cluster_only_asks_no_cloud_and_says_what_it_could_not_check(lab):
    lab.healthy(3)
    node = sick(lab)
    report = lab.report("--cluster-only")
    assert (report.code, report.finding(node.name)["rule"], lab.ec2_proxy.requests) == (0, "not-ready-node", [])
    assert "ghost-node" in json.dumps(report.json["unchecked"])


def test_flexible_scale_sets_and_failed_vms(lab):
    on_cloud(lab, "azure")
    lab.arm.add_flexible_scale_set("aks-flex")
    failed = lab.machine(cloud="azure", karpenter=False, ready="Unknown", pods=1)
    vm = lab.arm.vm(failed.name)
    vm.provisioning, vm.power = "Failed", None
    dead = ghost(lab, cloud="azure")
    run = lab.run()
    assert (run.code, reasons(run)) == (0, {dead.name: "healed", failed.name: "reported"})
    assert "failed" in run.finding(failed.name)["summary"] and len(failed.pods()) == 1


def test_with_too_few_rights_doctor_prints_one_role_that_is_enough(lab):
    lab.karpenter()
    lab.healthy()
    env = logged_in_as(lab, {"token": lab.plane.tokens["admin"], "as": "newcomer"})
    said = lab.healer("doctor", "--dry-run", "--once", "--namespace", "kube-system", env=env)
    assert said.code == 1
    lab.kubectl("apply", "-f", "-", input=said.stdout[said.stdout.index("apiVersion:") :])
    lab.wait_until(lambda: lab.healer("report", "--namespace", "kube-system", env=env).code == 0, 30)
    assert changes(lab) == []
