"""Why a machine never joined, as a code. A boot log can hold secrets, so the code is all that is kept of it."""

import re
from enum import StrEnum


class JoinFault(StrEnum):
    NODEADM = "NodeadmConfig"
    IMAGE_FAMILY = "WrongImageFamily"
    BOTTLEROCKET = "BottlerocketConfig"
    NO_ACCESS_ENTRY = "NoAccessEntry"
    WRONG_ACCESS_ENTRY = "WrongAccessEntry"


_IN_THE_BOOT_LOG = {
    JoinFault.IMAGE_FAMILY: r"Unhandled unknown content-type \(application/node\.eks\.aws\)",
    JoinFault.NODEADM: r"nodeadm\[\d+\]:.*(fatal|Command failed)|Failed to start .*(nodeadm|EKS Nodeadm)",
    JoinFault.BOTTLEROCKET: r"early-boot-config\[\d+\]:.*(Error|Failed|Provider error)|Failed to start .*Bottlerocket "
    r"userdata|Failed to start .*early-boot-config",
}


def fault_in_boot_log(log: str) -> JoinFault | None:
    lines = [line[:1000] for line in log.splitlines()]
    return next(
        (fault for fault, sign in _IN_THE_BOOT_LOG.items() if any(re.search(sign, each) for each in lines)), None
    )
