"""The volumes that are tied to one machine."""

import re
from collections.abc import Hashable, Iterator
from itertools import islice

from healer.model.grouping import grouped
from healer.model.instance_ids import short_name
from healer.model.machines import Machine
from healer.model.objects import PersistentVolume, Term
from healer.model.scheduling import NAME_KEYS, is_zonal
from healer.model.view import ClusterView, once_per_view

_SET_AT_LAUNCH = re.compile(
    r"(beta\.|node\.)?kubernetes\.io/(os|arch|instance-type)|karpenter\.sh/(nodepool|capacity-type)"
    r"|karpenter\.(k8s\.aws|azure\.com)/.*"
)


def pinned_volumes(machine: Machine, view: ClusterView) -> list[PersistentVolume]:
    """The bound volumes that lie on this machine's own disks. Scratch volumes end with their pods, and are left out."""
    pods = [pod for pod in machine.pods or () if not pod.finished or pod.was_evicted]
    claimed = {claim for pod in pods for claim in pod.claim_names}
    scratch = scratch_claims(machine)
    found = {volume.name: volume for claim in claimed for volume in _local_volumes_by_claim(view).get(claim, ())}
    by_mark = _like_volumes_by_mark(view)
    for mark in _marks_of(machine):
        for alike in by_mark.get(mark, ()):
            if _is_pinned(alike[0], machine, view):
                found |= {volume.name: volume for volume in alike if volume.claim not in scratch}
    return [found[name] for name in sorted(found)]


def scratch_claims(machine: Machine) -> set[str]:
    pods = (pod for pod in machine.pods or () if not pod.finished)
    return {f"{pod.namespace}/{claim}" for pod in pods for claim in pod.scratch_claims}


@once_per_view
def _local_volumes_by_claim(view: ClusterView) -> dict[str, list[PersistentVolume]]:
    return grouped((volume.claim, volume) for volume in view.volumes.values() if volume.is_local)


@once_per_view
def _like_volumes_by_mark(view: ClusterView) -> dict[Hashable, list[list[PersistentVolume]]]:
    """A volume is pinned only to a machine that has one of its marks, so no machine need be held against them all."""
    groups = grouped(((volume.affinity, volume.is_local), volume) for volume in view.volumes.values())
    return grouped((mark, alike) for alike in groups.values() for mark in set(_marks_asked_by(alike[0])))


def _marks_of(machine: Machine) -> list[Hashable]:
    """Return what a volume may ask for: one of its names, a label with its value, or a label with any value."""
    labels = machine.labels
    return [*machine.short_names, *labels.items(), *((key, None) for key in labels)]


def _marks_asked_by(volume: PersistentVolume) -> Iterator[Hashable]:
    for terms in volume.affinity:
        for term in filter(_may_pin, terms):
            yield from map(short_name, term.values)
            yield from ((term.key, value) for value in term.values)
            if term.operator == "Exists":
                yield (term.key, None)


def _may_pin(term: Term) -> bool:
    return term.operator in ("In", "Exists") and not is_zonal(term) and not _SET_AT_LAUNCH.fullmatch(term.key)


def _is_pinned(volume: PersistentVolume, machine: Machine, view: ClusterView) -> bool:
    """Whether the volume's node affinity fits this machine, and no other that could be launched."""
    labels = machine.labels
    own_names = machine.short_names

    def is_met(term: Term) -> bool:
        if term.key in labels and term.key not in NAME_KEYS:
            return term.allows(labels[term.key])
        # A Node that has gone took its labels along, so only its name is left to go by.
        return not own_names.isdisjoint(map(short_name, term.values))

    def pins(term: Term) -> bool:
        if not _may_pin(term):
            return False
        pool = view.pools.get(machine.pool or "")
        if pool and any(requirement.key == term.key for requirement in pool.requirements):
            return False
        return volume.is_local or not (is_met(term) and _every_neighbour_has(term.key, machine, view))

    choices = [list(filter(pins, terms)) for terms in volume.affinity]
    return all(choices) and any(all(map(is_met, terms)) for terms in choices)


def _every_neighbour_has(key: str, machine: Machine, view: ClusterView) -> bool:
    """A network disk's driver gives the same label to every node that it runs on."""
    if key in NAME_KEYS or key not in machine.labels:
        return False
    by_value = _ready_machines_by_value(view, machine.pool, key)
    of_others = (value for value, members in by_value.items() if members != [machine])
    return list(islice(of_others, 2)) == [machine.labels[key]]


@once_per_view
def _ready_machines_by_value(view: ClusterView, pool: str | None, key: str) -> dict[str | None, list[Machine]]:
    ready = (machine for machine in view.by_pool.get(pool, ()) if machine.node and machine.node.is_ready)
    return grouped((machine.nodes[0].labels.get(key), machine) for machine in ready)
