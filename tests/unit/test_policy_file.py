"""A running loop's policy file, caught half written."""

from pathlib import Path

import pytest

from healer.errors import InputError
from healer.policy_loader import load_policy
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


@pytest.mark.parametrize("text", ["", "# another comment\n", "---\n", "{}\n", "\ufeff"])
def test_a_file_with_no_settings_is_refused(tmp_path, text):
    file = after_writing(tmp_path, REPORT_ONLY, text)
    assert not heals(file) and "empty" in file.rejection
    with pytest.raises(InputError, match="version: 1"):  # at a pod's start too
        load_policy(tmp_path / "policy.yaml")


@pytest.mark.parametrize("mode", ["", "null", '""'])
def test_a_blank_mode_is_refused(tmp_path, mode):
    file = after_writing(tmp_path, REPORT_ONLY, f"rules:\n  not-ready-node:\n    mode: {mode}\n")
    assert not heals(file) and "a blank is not a mode" in file.rejection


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
