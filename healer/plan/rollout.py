"""Which nodes an upgrade makes Karpenter replace, and what stands in the way of that."""

from collections.abc import Iterator
from shlex import quote

from healer.diagnosis.promises import no_room_for_drift
from healer.model import names
from healer.model.durations import HOUR
from healer.model.machines import Machine
from healer.model.pool_budgets import allowed_for
from healer.model.scheduling import limits_reached
from healer.model.text import counted, join_names, pluralize, shorten
from healer.model.view import ClusterView
from healer.plan.concerns import ROLLOUT_BLOCKED, Concern
from healer.safety.others import do_not_disrupt

_PACE = "Set the pools' disruption budgets to a pace that you can bear."


def drift_of_all(view: ClusterView, why: str) -> Concern:
    return _drift([machine for machine in view.managed if machine.claim], why)


def drift_with_kubernetes(view: ClusterView) -> Iterator[Concern]:
    """A node class that picks its images by id, name or tag keeps them through an upgrade of the control plane."""
    pinned = {node_class.name for node_class in view.snapshot.classes if node_class.pins_its_image}
    claimed = [machine for machine in view.managed if machine.claim]
    staying = [machine for machine in claimed if machine.claims[0].node_class.name in pinned]
    drifting = [machine for machine in claimed if machine.claims[0].node_class.name not in pinned]
    if drifting or not staying:
        yield _drift(drifting, "Nodes whose image follows the control plane's version will drift")
    if staying:
        classes = join_names({machine.claims[0].node_class.name for machine in staying})
        text = f"{_which(staying)} will keep the old kubelet, because the node class {classes} picks its own images"
        yield Concern("PinnedImage", text, "Point its amiSelectorTerms at new images after the upgrade.", False)


def _drift(machines: list[Machine], why: str) -> Concern:
    return Concern("Drift", f"{why}. Karpenter will replace {_which(machines)}", _PACE, False)


def _which(machines: list[Machine]) -> str:
    if not machines:
        return "none of today's nodes"
    pools = counted(machine.pool for machine in machines)
    return f"{pluralize(len(machines), 'node')} (by pool: {pools}; {join_names(each.ref.name for each in machines)})"


def _blocked(text: str, fix: str) -> Concern:
    return Concern(ROLLOUT_BLOCKED, text, fix, False)


def _without_room(view: ClusterView) -> Iterator[Concern]:
    for name, pool in sorted(view.pools.items()):
        if not view.by_pool.get(name):
            continue
        fix = f"Raise spec.limits with `kubectl edit nodepool {quote(name)}`."
        if cause := no_room_for_drift(pool):
            yield Concern(ROLLOUT_BLOCKED, f"NodePool {name} cannot replace a node. {cause.text}", fix)
        elif reached := limits_reached(pool):
            text = f"NodePool {name} is at its limits ({', '.join(reached)}), so it cannot launch a replacement first"
            yield Concern(ROLLOUT_BLOCKED, text, fix)


def _behind_sick_nodes(view: ClusterView) -> Iterator[Concern]:
    """Karpenter takes each node that is NotReady or deleting off its pool's disruption budget."""
    for name, pool in sorted(view.pools.items()):
        machines = view.by_pool.get(name, ())
        sick = [each.ref.name for each in machines if each.is_not_ready and not each.is_booting(view.now)]
        if not sick:
            continue
        allowed = allowed_for("Drifted", pool.budgets, len(machines), view.now)
        is_used_up = 0 < allowed <= len(sick)
        share = "all" if allowed <= len(sick) else "part"
        text = f"NodePool {name} has {pluralize(len(sick), 'NotReady node')} ({join_names(sick)})"
        text += f", and such nodes use {share} of its disruption budget"
        yield Concern(ROLLOUT_BLOCKED, text, f"Start with `healer explain {quote(min(sick))}`.", is_used_up)


def against_a_rollout(view: ClusterView) -> Iterator[Concern]:
    yield from _without_room(view)
    yield from _behind_sick_nodes(view)
    sizes = {name: len(view.by_pool.get(name, ())) for name in view.pools}
    frozen = [
        name
        for name, size in sizes.items()
        if size and allowed_for("Drifted", view.pools[name].budgets, size, view.now) <= 0
    ]
    if frozen:
        yield _blocked(
            f"The disruption budget of {join_names(frozen)} allows no drift now", "Raise it for the rollout."
        )
    if marked := [machine.ref.name for machine in view.managed if do_not_disrupt([*machine.objects], view)]:
        yield _blocked(f"{names.DO_NOT_DISRUPT} protects {join_names(marked)}", "Remove it, or replace them by hand.")
    if tight := [f"{budget.namespace}/{budget.name}" for budget in view.snapshot.budgets if budget.allowed <= 0]:
        text = f"The PodDisruptionBudget {join_names(tight)} allows no eviction now"
        yield _blocked(text, "Scale those workloads up, or loosen their PodDisruptionBudgets.")
    said = {
        event.about.name: event.message
        for event in view.snapshot.events
        if (event.reason, event.about.kind) == (names.DISRUPTION_BLOCKED, "Node") and view.now - event.last < HOUR / 2
        if any(sign in event.message.lower() for sign in ("pod has", "multiple pdbs", "would schedule"))
    }
    if said:
        text = f"Karpenter cannot move the pods of {pluralize(len(said), 'node')}. Of {min(said)} it says: "
        yield _blocked(text + shorten(said[min(said)], 200), f"Look at `healer explain {quote(min(said))}`.")
