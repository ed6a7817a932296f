import io
import subprocess

import pytest

from healer.report.screen import Screen

COMMANDS = [
    "healer resume",
    "kubectl -n kube-system scale deployment karpenter --replicas=0",
    "kubectl wait --for=delete pod -l 'app.kubernetes.io/instance=karpenter,app.kubernetes.io/name=karpenter'",
    "kubectl get leases,pods,volumeattachments,pdb,nodepools,events,deployments,crds,ec2nodeclasses -A -o json",
]


def arguments(command):
    """As a real shell splits it. `printf` takes them, so the command itself never runs."""
    return subprocess.run(["sh", "-c", f"printf '%s|' {command}"], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("sentence", ["Run `{0}` and `{0}`. Then wait.", "`{0}`"])
def test_a_command_of_any_length_fits_80_columns_and_can_be_pasted(sentence, command):
    Screen(drawn := io.StringIO()).line(sentence.format(command), indent=10, label="Next:  ")
    text = drawn.getvalue()

    assert max(map(len, text.splitlines())) <= 80 and text.startswith("          Next:")
    assert {arguments(pasted) for pasted in text.split("`")[1::2]} == {arguments(command)}
    assert "".join(text.split("`")[::2]).split() == ["Next:", *"".join(sentence.split("`")[::2]).split()]
