"""Whether healer's answer is the right one."""

import json
from collections.abc import Collection

from .figures import expect
from .measure import Ended


def expect_ghosts(ended: Ended, names: Collection[str], outcome: str, *, nodes: int, pods: int) -> None:
    """A complete report of so many nodes, which has these ghosts with so many pods each, and nothing else."""
    expect(ended.stdout.startswith("{"), f"no report, and exit code {ended.code}\n{ended.stderr[-1500:]}")
    report = json.loads(ended.stdout)
    expect(report["complete"], f"the report is incomplete: {[each for each in report['sources'] if not each['ok']]}")
    expect(report["counts"]["nodes"] == nodes, f"of {nodes} nodes, the report counts {report['counts']}")
    findings = [each for each in report["findings"] if each["rule"] != "pending-pods"]  # `pending` checks its own
    found = {
        (each["rule"], each["object"]["name"], each["outcome"], each["impact"]["pods"]): each["message"]
        for each in findings
    }
    wanted = {("ghost-node", name, outcome, pods) for name in names}
    extra, missing = [(*key, found[key]) for key in found if key not in wanted], sorted(wanted - found.keys())
    expect(not extra, f"{len(extra)} unexpected findings, such as {extra[:2]}")
    expect(not missing, f"{len(missing)} findings are missing, such as {missing[:2]}")
    expect(len(findings) == len(names), "a ghost is reported twice")
