"""A running loop's policy file, caught half written."""

from pathlib import Path

import pytest

from healer.policies import load_policy
from healer.service.policy_file import PolicyFile

REPORT_ONLY = (Path(__file__).parents[2] / "policies" / "report-only.yaml").read_text()


def after_writing(tmp_path, first, second):
    path = tmp_path / "policy.yaml"
    path.write_text(first)
    file = PolicyFile(path, load_policy(path))
    file.reload()
    path.write_text(second)
    file.reload()
    return file


def heals(file):
    return any(rule.heals for rule in file.policy.by_rule.values())


def test_a_file_that_is_cut_off_anywhere_switches_no_healing_on(tmp_path):
    cuts = range(0, len(REPORT_ONLY), 3)
    assert [cut for cut in cuts if heals(after_writing(tmp_path, REPORT_ONLY, REPORT_ONLY[:cut]))] == []


@pytest.mark.parametrize("text", ["", "# another comment\n", "---\n", "{}\n", "\ufeff"])
def test_a_file_with_no_settings_is_refused(tmp_path, text):
    file = after_writing(tmp_path, REPORT_ONLY, text)
    assert not heals(file) and "empty" in file.rejection


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (REPORT_ONLY, "version: 1\n"),
        (REPORT_ONLY, REPORT_ONLY[: REPORT_ONLY.index("  missing-crd")] + "# on purpose\n"),
        ("version: 1\npaused: true\n", "version: 1\n"),
    ],
)
def test_a_shorter_file_that_is_meant_is_loaded(tmp_path, first, second):
    file = after_writing(tmp_path, first, second)
    assert (heals(file), file.policy.paused, file.rejection) == (True, False, None)
