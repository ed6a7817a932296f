"""What a step does, in words that follow `healer`. An action that is missing here goes by its name."""

from collections.abc import Iterable

# Each action's words before it is taken, and after. `{}` is the machine.
_WORDS = {
    "confirm-gone": ("confirm that {} is gone", "confirmed that {} is gone"),
    "taint-out-of-service": ("mark the Node out of service", "marked the Node out of service"),
    "force-delete-pods": ("force-delete its pods", "force-deleted its pods"),
    "wait-for-volumes": ("wait for its volumes to detach", "waited for its volumes to detach"),
    "delete-node": ("delete the Node", "deleted the Node"),
    "delete-nodeclaim": ("delete the NodeClaim", "deleted the NodeClaim"),
    "remove-finalizer": ("remove Karpenter's finalizer", "removed Karpenter's finalizer"),
    "remove-taint": ("take its out-of-service taint off", "took its out-of-service taint off"),
    "defend-node": ("annotate the Node, so that Karpenter keeps it", "annotated the Node, so that Karpenter keeps it"),
    "release-node": ("take its annotations off the Node", "took its annotations off the Node"),
    "cordon": ("cordon the Node", "cordoned the Node"),
    "uncordon": ("uncordon the Node", "uncordoned the Node"),
    "evict-pods": ("evict its pods", "evicted its pods"),
    "terminate-instance": ("terminate {}", "terminated {}"),
    "reboot-instance": ("reboot {}", "rebooted {}"),
    "delete-volumeattachment": ("delete the VolumeAttachment", "deleted the VolumeAttachment"),
    "create-crd": ("restore the CRD", "restored the CRD"),
    "update-crd": ("update the CRD", "updated the CRD"),
    "wake-overlays": ("have Karpenter read its NodeOverlays again", "had Karpenter read its NodeOverlays again"),
    "serve-old-version": ("serve the CRD's old version", "served the CRD's old version"),
    "save-originals": ("save copies of the objects", "saved copies of the objects"),
    "convert-nodeclaims": ("convert the NodeClaims", "converted the NodeClaims"),
    "drop-old-version": ("drop the CRD's old version", "dropped the CRD's old version"),
    "rewrite-objects": ("store the objects anew", "stored the objects anew"),
    "trim-stored-versions": ("trim the CRD's stored versions", "trimmed the CRD's stored versions"),
}


def to_do(actions: Iterable[str], machine: str | None) -> str:
    return _listed(actions, machine, is_done=False)


def done(actions: Iterable[str], machine: str | None) -> str:
    return _listed(actions, machine, is_done=True)


def _listed(actions: Iterable[str], machine: str | None, *, is_done: bool) -> str:
    phrases = []
    for action in dict.fromkeys(actions):
        before, after = _WORDS.get(action, (f"take the step {action}", f"took the step {action}"))
        phrases.append((after if is_done else before).replace("{}", machine or "the machine"))
    if len(phrases) < 2:
        return "".join(phrases)
    return f"{', '.join(phrases[:-1])} and {phrases[-1]}"
