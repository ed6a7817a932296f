"""When a machine may be rebooted: once for each fault, once a day, and never under a pod that still serves."""

from datetime import timedelta
from shlex import quote

from healer.model.hosts import Host
from healer.model.machines import MachineState
from healer.model.providers import provider_of
from healer.model.reasons import Blocker, Reason, unsafe
from healer.model.repairs import Repair
from healer.model.state import State
from healer.model.view import ClusterView
from healer.safety.case import Case

ONCE_IN = timedelta(days=1)


def may_reboot(case: Case) -> Blocker | None:
    host = case.host
    if host.state is not MachineState.RUNNING or host.is_ending or host.node is None:
        return Blocker(Reason.NEEDS_PERSON, f"{host.describe_machine()}, so it cannot be rebooted")
    if case.terms.by_hand:
        return None
    is_due = could_help(host, case.view) and last_reboot(host, case.state, case.view) is None
    return None if is_due else unsafe("It has been rebooted already, or must not be")


def could_help(host: Host, view: ClusterView) -> bool:
    still_serves = host.kubelet_alive and any(pod.is_ready for pod in host.workloads)
    # Whatever keeps the pool's new machines from joining would keep this one from coming back.
    may_rejoin = host.pool not in view.pools_that_cannot_join
    is_up = host.state is MachineState.RUNNING and not (host.deleted or host.is_ending)
    return is_up and may_rejoin and not still_serves and provider_of(host.scope).is_rebooted_unasked


def last_reboot(host: Host, state: State, view: ClusterView) -> Repair | None:
    """Under this fault, or within a day."""
    own = (each for each in reversed(state.repairs) if each.is_of(host.key, host.uids))
    return next((each for each in own if each.rebooted and (each.is_open or view.now - each.rebooted < ONCE_IN)), None)


def refused(host: Host, refusal: str) -> Blocker:
    provider, name = provider_of(host.scope), host.machine_ref.name
    by_hand = provider.reboot_command((host.scope or "").split("/")[1:], name)
    fix = f"Reboot it with {by_hand}. To let healer do that: {provider.how_to_allow_rebooting}"
    return Blocker(Reason.REBOOT_FAILED, f"healer could not reboot it: {refusal}", fix)


def in_vain(host: Host, what_happened: str, risks: list[str]) -> Blocker:
    fix = (
        f"Read the console output of {host.machine_ref.name} in the cloud, and save what it holds. "
        f"Then end it with `healer heal {quote(host.ref.name)}`."
    )
    return Blocker(Reason.REBOOT_FAILED, f"{what_happened}. Ending it would lose {risks[0]}", fix)
