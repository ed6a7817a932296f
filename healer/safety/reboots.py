"""When a machine may be rebooted: once for each fault, once a day, and never under a pod that still serves."""

from datetime import timedelta
from shlex import quote

from healer.model.instances import InstanceState
from healer.model.machines import Machine
from healer.model.providers import provider_of
from healer.model.reasons import Blocker, Reason, unsafe
from healer.model.repairs import Repair
from healer.model.state import State
from healer.model.view import ClusterView
from healer.safety.guard_input import GuardInput

ONCE_IN = timedelta(days=1)


def may_reboot(given: GuardInput) -> Blocker | None:
    machine = given.machine
    if machine.state is not InstanceState.RUNNING or machine.is_ending or machine.node is None:
        return Blocker(Reason.NEEDS_PERSON, f"{machine.describe_instance()}, so it cannot be rebooted")
    if given.context.by_hand:
        return None
    is_due = could_help(machine, given.view) and last_reboot(machine, given.state, given.view) is None
    return None if is_due else unsafe("It has been rebooted already, or must not be")


def could_help(machine: Machine, view: ClusterView) -> bool:
    still_serves = machine.kubelet_alive and any(pod.is_ready for pod in machine.workloads)
    # Whatever keeps the pool's new machines from joining would keep this one from coming back.
    may_rejoin = machine.pool not in view.pools_that_cannot_join
    is_up = machine.state is InstanceState.RUNNING and not (machine.deleted or machine.is_ending)
    return is_up and may_rejoin and not still_serves and provider_of(machine.scope).is_rebooted_unasked


def last_reboot(machine: Machine, state: State, view: ClusterView) -> Repair | None:
    """Under this fault, or within a day."""
    own = (each for each in reversed(state.repairs) if each.is_of(machine.key, machine.uids))
    return next((each for each in own if each.rebooted and (each.is_open or view.now - each.rebooted < ONCE_IN)), None)


def refused(machine: Machine, refusal: str) -> Blocker:
    provider, name = provider_of(machine.scope), machine.instance_ref.name
    by_hand = provider.reboot_command((machine.scope or "").split("/")[1:], name)
    fix = f"Reboot it with {by_hand}. To let healer do that: {provider.how_to_allow_rebooting}"
    return Blocker(Reason.REBOOT_FAILED, f"healer could not reboot it: {refusal}", fix)


def in_vain(machine: Machine, what_happened: str, risks: list[str]) -> Blocker:
    fix = (
        f"Read the console output of {machine.instance_ref.name} in the cloud, and save what it holds. "
        f"Then end it with `healer heal {quote(machine.ref.name)}`."
    )
    return Blocker(Reason.REBOOT_FAILED, f"{what_happened}. Ending it would lose {risks[0]}", fix)
