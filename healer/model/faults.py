"""How a machine failed, as a code for the loop guard to compare: `Kind`, or `Kind:detail`."""

NOT_READY, CONDITION, UNINITIALIZED = "NotReady", "Condition", "Uninitialized"
LOST_NODE, NEVER_LAUNCHED, NEVER_REGISTERED = "LostNode", "NeverLaunched", "NeverRegistered"
LOST_CLAIM, LEAKED = "LostClaim", "Leaked"

SENTENCES = {
    NOT_READY: "became NotReady",
    CONDITION: "became {}",
    UNINITIALIZED: "never initialized ({})",
    LOST_NODE: "lost its Node",
    NEVER_LAUNCHED: "never launched",
    NEVER_REGISTERED: "never registered",
    LOST_CLAIM: "lost its NodeClaim",
    LEAKED: "leaked",
}


def describe_fault(code: str) -> str:
    kind, _, detail = code.partition(":")
    return SENTENCES[kind].format(detail) if kind in SENTENCES else code
