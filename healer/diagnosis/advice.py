"""Commands that a person can paste."""

from shlex import quote

from healer.model.objects import Controller
from healer.model.view import ClusterView


def kubectl_in(controller: Controller) -> str:
    return f"kubectl -n {quote(controller.namespace)}"


def restart(view: ClusterView) -> str:
    controller = view.karpenter.controller
    if view.karpenter.managed:
        return "AKS runs Karpenter out of your reach, so open a support request."
    if controller is None:
        return "Restart Karpenter."
    return (
        f"Restart Karpenter with `{kubectl_in(controller)} rollout restart deployment {quote(controller.name)}`. "
        "First make sure that `kubectl get pvc -A` shows none as Lost: that can stop it from starting."
    )


# A report that does quote the log puts another sentence in its place.
SEE_THE_LOG = "The end of Karpenter's log has no error about it."


def search_log(view: ClusterView, word: str) -> str:
    controller = view.karpenter.controller
    if view.snapshot.log is not None:
        return SEE_THE_LOG
    if view.karpenter.managed:
        return (
            "Look for failed operations in the Activity Log of the node resource group. With the diagnostic setting "
            "node-auto-provisioning on, Karpenter's log is in the table AKSControlPlane."
        )
    if controller is None:
        return f"Search Karpenter's log for {word}."
    logs = f"{kubectl_in(controller)} logs -l {quote(controller.selector)} --tail=-1"
    return f"Search Karpenter's log: `{logs} | grep -F {quote(word)}`."
