"""The Events that healer reads. A large cluster has tens of thousands of others."""

from healer.model import names
from healer.model.objects import Event
from healer.model.providers import PROVIDERS

# Each with the field selector that finds it.
OF_UNBOUND_PODS = {"FailedScheduling": "reason=FailedScheduling,source=karpenter", "Nominated": "reason=Nominated"}
OF_BOUND_PODS = {"FailedCreatePodSandBox": "reason=FailedCreatePodSandBox"}
_NORMAL = {
    *(names.SHIFT_BEGAN, names.SHIFT_ENDED, names.NODE_REMOVED, names.DISRUPTION_BLOCKED, names.REBOOTED),
    *(reason for provider in PROVIDERS.values() for reason in provider.repair_events),
}


def is_evidence(event: Event) -> bool:
    if event.about.kind == "Pod":
        is_wanted = event.reason in OF_UNBOUND_PODS or event.reason in OF_BOUND_PODS
        return is_wanted and (event.reason != "FailedScheduling" or event.source == "karpenter")
    return event.reason in _NORMAL or (event.warning and event.about.kind in ("Node", "NodeClaim", "NodePool"))
