"""A Pending pod whose volume lies where no new node can be: in no zone, or on a machine that has left."""

from healer.model import names
from healer.model.causes import Cause, CauseCode
from healer.model.objects import PersistentVolume, Term
from healer.model.scheduling import PendingPod, is_zonal
from healer.model.snapshot import Kind
from healer.model.text import join_names
from healer.model.view import ClusterView, once_per_view
from healer.safety.stakes import how_to_start_afresh


def volume_cause(view: ClusterView, pod: PendingPod) -> Cause | None:
    volumes = filter(None, (view.volumes_by_claim.get(f"{pod.namespace}/{claim}") for claim in pod.volume_claims))
    for volume in volumes:
        faults = [_fault(view, volume, terms) for terms in volume.affinity]
        if faults and all(faults):
            return faults[0]
    return None


def _fault(view: ClusterView, volume: PersistentVolume, terms: tuple[Term, ...]) -> Cause | None:
    for term in (each for each in terms if each.operator == "In"):
        has_no_zone = term.key.endswith("zone") and not any(term.values)
        if has_no_zone and "" not in _values_on_nodes(view, term.key):
            return Cause(
                f"the volume {volume} has an empty zone ({term.key}), and the pool's machines are each in one",
                "Restore it from a snapshot as a disk in a zone, or give the pod a node that is in none.",
                CauseCode.VOLUME,
            )
        is_of_one_machine = not is_zonal(term) and (volume.is_local or term.key == names.HOSTNAME_LABEL)
        if is_of_one_machine and _is_of_a_lost_node(view, term):
            return Cause(
                f"the volume {volume} is on the disk of {join_names(term.values)}, which has left",
                f"If that machine is gone for good, so is the data. {how_to_start_afresh(volume)}.",
                CauseCode.VOLUME,
            )
    return None


def _is_of_a_lost_node(view: ClusterView, term: Term) -> bool:
    """A machine that has only lost its Node may come back with the data."""
    has_a_node = any(value in view.nodes or value in _values_on_nodes(view, term.key) for value in term.values)
    may_exist = any(instance.exists for name in term.values for instance in view.instances_named(name))
    return view.snapshot.has(Kind.NODES) and not has_a_node and not may_exist


@once_per_view
def _values_on_nodes(view: ClusterView, key: str) -> set[str | None]:
    return {node.labels.get(key) for node in view.snapshot.nodes}
