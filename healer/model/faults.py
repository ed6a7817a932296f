"""How a machine failed, as a code for the loop guard to compare: `Kind`, or `Kind:detail`."""

import re

NOT_READY, CONDITION, UNINITIALIZED = "NotReady", "Condition", "Uninitialized"
LOST_NODE, NEVER_LAUNCHED, NEVER_REGISTERED = "LostNode", "NeverLaunched", "NeverRegistered"
LOST_CLAIM, LEAKED = "LostClaim", "Leaked"

# An earlier healer stored these sentences in place of the codes.
_SENTENCES = {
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
    return _SENTENCES[kind].format(detail) if kind in _SENTENCES else code


def code_of(stored: str) -> str:
    for kind, sentence in _SENTENCES.items():
        if found := re.fullmatch(re.escape(sentence).replace(r"\{\}", "(.*)"), stored):
            return ":".join([kind, *found.groups()])
    return stored
