"""Why a node cannot start a pod that is bound to it. The kubelet's words lead, and a known sign adds advice."""

import re
from dataclasses import replace

from healer.diagnosis.clues import DISK_IS_FULL
from healer.model.causes import Cause, CauseCode
from healer.model.events import ATTACH_FAILED, SANDBOX_FAILED
from healer.model.objects import Event

_OF_A_SANDBOX = {
    "no space left on device|disk quota exceeded": Cause("its disk is full", DISK_IS_FULL, CauseCode.DISK_FULL),
    "connection refused|connection error|no such file or directory": Cause(
        "its network agent does not answer", "Check the network plugin's pod on it.", CauseCode.POD_SANDBOX
    ),
    "assign an ip address|no available addresses|no ip addresses available|not enough ips|no ips? available": Cause(
        "it has no IP address for them",
        "Free or add addresses in its subnet, and check that the pool's maxPods fits the instance type.",
        CauseCode.NO_POD_ADDRESSES,
    ),
}
_OF_A_VOLUME = {
    "not found in the list of registered CSI drivers": "Get the CSI driver's node pod running there.",
    "Multi-Attach": "Another node has the volume. Asked about the pod, healer explain says which, and why it keeps it.",
    r"(configmap|secret) \S+ not found": "Create it, or correct the pod's volumes.",
}


def start_cause(event: Event) -> Cause:
    said = Cause(
        "", "Correct what the kubelet names.", CauseCode.POD_SANDBOX, quote=event.message, speaker="The kubelet"
    )
    if event.reason == SANDBOX_FAILED:
        known = (cause for sign, cause in _OF_A_SANDBOX.items() if re.search(sign, event.message, re.IGNORECASE))
        return replace(next(known, said), quote=said.quote, speaker=said.speaker)
    fix = next((fix for sign, fix in _OF_A_VOLUME.items() if re.search(sign, event.message)), None)
    if event.reason == ATTACH_FAILED:
        fix = fix or "Correct what that message names, or read the log of the CSI driver's controller."
        return replace(said, advice=fix, code=CauseCode.ATTACH_FAILS, speaker="Kubernetes")
    return replace(said, advice=fix or said.advice, code=CauseCode.MOUNT_FAILS)
