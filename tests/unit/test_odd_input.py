"""Input that is valid but strange stops nothing, and input that is hostile costs little."""

import gzip
import io
import json
import resource
import subprocess
import tarfile
import zipfile

import pytest

from healer.offline.load import load_saved
from tests.fixtures.dumps.samples import as_json, as_yaml, claim, instance, listing, node, reservations, save
from tests.lab.command import HEALER
from tests.unit.clusters import policy_of
from tests.unit.test_command_line import healer

NODES = as_json(listing(node("n1"), node("n2")))


def nodes_in(paths):
    return len(load_saved(paths).snapshot.nodes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_every_unicode_encoding_reads_alike(tmp_path, encoding):
    assert nodes_in(save(tmp_path, NODES.encode(encoding))) == 2


def test_one_bad_byte_spoils_only_itself(tmp_path):
    named = node("n1")
    named["metadata"]["labels"] |= {"a": "München", "b": "caf@"}
    data = json.dumps(listing(named), ensure_ascii=False).encode().replace(b"caf@", b"caf\xe9")
    labels = load_saved(save(tmp_path, data)).snapshot.nodes[0].labels
    assert (labels["a"], labels["b"]) == ("München", "caf\ufffd")


@pytest.mark.parametrize("kind", ["tar.gz", "zip"])
def test_a_support_bundles_archive_is_read_and_its_other_files_skipped(tmp_path, kind):
    files = {"bundle/nodes.json": NODES, "bundle/version.json": '{"major": "1"}', "bundle/pod.log": "started"}
    path = tmp_path / f"bundle.{kind}"
    if kind == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, text in files.items():
                archive.writestr(name, text)
    else:
        with tarfile.open(path, "w:gz") as archive:
            for name, text in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
    snapshot = load_saved([str(path)]).snapshot
    assert (len(snapshot.nodes), sum("version.json" in each for each in snapshot.warnings)) == (2, 1)


def test_cluster_info_dump_is_read_without_its_logs(tmp_path):
    where = "logs for container app of pod default/web"
    log = f'==== START {where} ====\n{{"kind": "Node", "broken\n==== END {where} ====\n'
    assert nodes_in(save(tmp_path, f"{NODES}\n{log}{as_json(listing(node('n3')))}")) == 3


def test_the_aws_clis_yaml_has_no_booleans_but_true_and_false(tmp_path):
    machine = instance("n1")
    machine["Tags"].append({"Key": "Backup", "Value": "PLACE"})
    snapshot = load_saved(save(tmp_path, NODES, as_yaml(reservations(machine)).replace("PLACE", "yes"))).snapshot
    assert len(snapshot.listing) == 1 and all(source.ok for source in snapshot.sources)


def test_the_aws_clis_error_line_fails_its_source(tmp_path):
    error = "\naws: [ERROR]: An error occurred (RequestExpired) when calling the DescribeInstances operation: Expired\n"
    snapshot = load_saved(save(tmp_path, NODES, as_json(reservations(instance("n1"))) + error)).snapshot
    assert any("RequestExpired" in (source.error or "") for source in snapshot.sources)


@pytest.mark.parametrize("year", ["9999-12-31T23:59:59Z", "0001-01-01T00:00:00Z"])
def test_a_timestamp_at_the_end_of_time_fails_no_pass(tmp_path, year):
    odd, its_claim = node("n1"), claim("n1")
    odd["status"]["conditions"] = [{"type": "Ready", "status": "Unknown", "lastTransitionTime": year}]
    odd["metadata"] |= {"deletionTimestamp": year, "annotations": {"healer/ignore": year}}
    its_claim["metadata"]["creationTimestamp"] = year
    result = healer("report", "-o", "json", "--from", *save(tmp_path, as_json(listing(odd, node("n2"), its_claim))))
    assert (result.returncode, json.loads(result.stdout)["counts"]["nodes"]) == (0, 2), result.stderr


@pytest.mark.parametrize("selector", ["a=", "a!=", "a in ()", "a in (b,)"])
def test_a_selector_may_have_an_empty_value(selector):
    assert policy_of({"rules": {"ghost-node": {"overrides": [{"selector": selector}]}}}).by_rule["ghost-node"].overrides


@pytest.mark.parametrize("content", ["braces", "returns"])
def test_a_small_hostile_file_is_refused_within_a_gigabyte(tmp_path, content):
    data = gzip.compress(b"[" + b"{}," * 80_000_000 + b"{}]", 6) if content == "braces" else b"\r" * 400_000
    result = subprocess.run(
        [HEALER, "report", "--from", *save(tmp_path, data)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert (result.returncode, "0.json" in result.stderr) == (2, True), result.stderr


def test_a_name_in_a_suggested_command_is_quoted(tmp_path):
    odd = node("n1")
    odd["metadata"]["name"] = "a;touch x"
    odd["status"]["conditions"].append(
        {"type": "KernelDeadlock", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    )
    report = json.loads(healer("report", "-o", "json", "--from", *save(tmp_path, as_json(listing(odd)))).stdout)
    assert "drain 'a;touch x'" in report["findings"][0]["next"]
