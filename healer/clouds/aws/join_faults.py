"""Why a machine never joined, as a code. A boot log can hold secrets, so the code is all that is kept of it."""

import re
from enum import StrEnum


class JoinFault(StrEnum):
    NODEADM = "NodeadmConfig"
    BOTTLEROCKET = "BottlerocketConfig"
    NO_PATH_TO_EC2 = "NoPathToEc2"
    KUBELET_STARTED = "KubeletStarted"
    NO_ACCESS_ENTRY = "NoAccessEntry"
    WRONG_ACCESS_ENTRY = "WrongAccessEntry"


# Only lines that no sound boot prints. cloud-init warns of an unknown content-type on every AL2023 machine.
_IN_THE_BOOT_LOG = {
    JoinFault.NODEADM: (
        r"Command failed.*"
        r"(no config in chain|could not find NodeConfig|failed to decode|is missing in cluster configuration)"
    ),
    JoinFault.NO_PATH_TO_EC2: (
        r"retrying request EC2/DescribeInstances, attempt [1-9][0-9]"
        r"|Command failed.*DescribeInstances.*(timeout|deadline exceeded|no such host)"
        r"|Timed out retrieving private DNS name from EC2"
        r"|Setting generator 'pluto private-dns-name' failed"
    ),
    JoinFault.BOTTLEROCKET: (
        r"early-boot-config\[\d+\]:.*(Error|Failed|Provider error)"
        r"|Failed to start .*(Bottlerocket userdata|early-boot-config)"
    ),
}


def fault_in_boot_log(log: str) -> JoinFault | None:
    lines = [line[:1000] for line in log.splitlines()]
    if _has_started_the_kubelet(lines):  # then whatever failed before has mended itself
        return JoinFault.KUBELET_STARTED
    for fault, sign in _IN_THE_BOOT_LOG.items():
        if any(re.search(sign, line) for line in lines):
            return fault
    return None


def _has_started_the_kubelet(lines: list[str]) -> bool:
    """nodeadm runs twice, and says `done!` each time. Only its second run starts anything."""
    is_running = False
    for line in lines:
        is_running |= bool(re.search(r"Running daemons|[Dd]aemon is running|Starting .*nodeadm-run", line))
        if is_running and "done!" in line:
            return True
    return False
