"""A pod against a node or a pool: the terms that fail, each with both values.

A term is named only where it certainly fails. What healer has not read, or does not model, is taken to fit.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from shlex import quote

from healer.diagnosis.hosts import Host, host_of
from healer.model import names
from healer.model.causes import Cause, CauseCode
from healer.model.objects import Node, NodePool, PersistentVolume, Term
from healer.model.quantities import show
from healer.model.scheduling import PendingPod, PodTerm, is_zonal
from healer.model.text import join_names
from healer.model.view import ClusterView

_NO_VOLUME = re.compile(
    r"unbound immediate PersistentVolumeClaims|bound to non-existent"
    r"|persistentvolume(claim)? \S+ (not found|is being deleted)"
)
_MOST_COMBINATIONS = 200

Terms = Sequence[Term]


@dataclass(frozen=True)
class Unmet:
    code: CauseCode
    text: str
    advice: str


def unmet_terms(pod: PendingPod, place: Node | NodePool, view: ClusterView) -> list[Unmet]:
    host = host_of(place, view)
    volumes = [view.volumes_by_claim.get(f"{pod.namespace}/{claim}") for claim in pod.volume_claims]
    return [
        *_claims_without_a_volume(pod, view),
        *_taints(pod, host),
        *_labels(pod, host),
        *_volumes(pod, [volume for volume in volumes if volume and volume.affinity], host),
        *_topology(pod, host, view),
        *_room(pod, host),
    ]


def as_cause(unmet: Sequence[Unmet], quote: str | None = None, speaker: str = "Karpenter") -> Cause:
    """The first term leads, and the others are named too, so that nobody mends one only to meet the next."""
    first, *rest = unmet
    advice = " ".join(dict.fromkeys(each.advice for each in unmet))
    facts = tuple(f"Also, {each.text}" for each in rest)
    return Cause(first.text, advice, first.code, quote=quote, speaker=speaker, facts=facts, is_worked_out=True)


def contradiction(pool: NodePool) -> str | None:
    """Name the requirements of a pool that no one node could meet."""
    conflicts = _conflicts(pool.requirements, Host())
    return " and ".join(map(str, conflicts[0])) if conflicts else None


def _claims_without_a_volume(pod: PendingPod, view: ClusterView) -> Iterator[Unmet]:
    """A claim may also be waiting for its pod's node. Only the scheduler's words tell the two apart."""
    said = _NO_VOLUME.search(pod.message)
    if said is None:
        return
    lacking = [claim for claim in pod.volume_claims if f"{pod.namespace}/{claim}" not in view.volumes_by_claim]
    claims = [claim for claim in pod.volume_claims if f'"{claim}"' in pod.message] or lacking or pod.volume_claims
    subject = f"its PersistentVolumeClaim {' or '.join(claims)}" if claims else "one of its PersistentVolumeClaims"
    fix = f"Look at `kubectl -n {quote(pod.namespace)} describe pvc {' '.join(map(quote, claims))}`."
    if said[1]:
        fault = "does not exist" if said[2] == "not found" else said[2]
        fix = "Create the claim again, or delete the pod so that its StatefulSet does."
    elif "unbound" in said[0]:
        fault = "has no volume"
    else:
        fault = "is bound to a PersistentVolume that does not exist"
        fix = f"Restore that PersistentVolume. If its data can go, delete the claim and then the pod. {fix}"
    yield Unmet(CauseCode.VOLUME, f"{subject} {fault}", fix)


def _taints(pod: PendingPod, host: Host) -> Iterator[Unmet]:
    for taint in pod.placement.untolerated(host.taints):
        text = f"{host.title} has the taint {taint}, which the pod does not tolerate"
        yield Unmet(CauseCode.TAINT, text, host.advice_on(taint))


def _conflicts(terms: Terms, host: Host) -> list[list[Term]]:
    """Return the terms on each label that no one value of it meets."""
    by_key: dict[str, list[Term]] = {}
    for term in terms:
        by_key.setdefault(host.key_of(term), []).append(term)
    return [own for own in by_key.values() if not host.can_meet(own)]


def _labels(pod: PendingPod, host: Host) -> Iterator[Unmet]:
    """Of a node affinity's alternatives, the nearest is named."""
    choices = pod.placement.choices
    nearest = min((_conflicts(terms, host) for terms in choices), key=len)
    for terms in nearest:
        text = f"the pod requires {' and '.join(map(str, terms))}, and {host.title} has {host.value_of(terms[0])}"
        others = ". None of its other node affinity terms fits either" if len(choices) > 1 else ""
        fix = f"Correct the pod's nodeSelector or affinity, or give the pool's nodes the label {terms[0].key}."
        yield Unmet(CauseCode.NO_MATCHING_POOL, text + others, fix)


def _volumes(pod: PendingPod, volumes: list[PersistentVolume], host: Host) -> Iterator[Unmet]:
    unreachable = [each for each in volumes if all(_conflicts(terms, host) for terms in each.affinity)]
    is_split = not _fit_together([volume.affinity for volume in volumes], Host())
    if is_split:
        places = "; ".join(f"{volume} is in {_place_of(volume)}" for volume in volumes[:5])
        fix = "Copy its volumes into one zone, by snapshots. For new ones, use volumeBindingMode: WaitForFirstConsumer."
        yield Unmet(CauseCode.VOLUME, f"no node can be where all its volumes are: {places}", fix)
    elif unreachable:
        for volume in unreachable:
            term = _conflicts(volume.affinity[0], host)[0][0]
            text = f"the volume {volume} requires {term}, and {host.title} has {host.value_of(term)}"
            fix = "Add that zone to the pool's requirements, and a subnet there to its node class."
            yield Unmet(CauseCode.VOLUME, text, fix if is_zonal(term) else f"Give the pod a node with {term}.")
    elif volumes and not list(_labels(pod, host)):
        yield from _volumes_against_the_pod(pod, volumes, host)


def _volumes_against_the_pod(pod: PendingPod, volumes: list[PersistentVolume], host: Host) -> Iterator[Unmet]:
    if not _fit_together([pod.placement.choices, *(volume.affinity for volume in volumes)], host):
        wanted = join_names(str(term) for terms in pod.placement.choices for term in terms if is_zonal(term))
        places = join_names(f"{volume} in {_place_of(volume)}" for volume in volumes)
        text = f"the pod requires {wanted or 'other nodes'}, and it has the volume {places}"
        yield Unmet(CauseCode.VOLUME, text, "Let the pod's nodeSelector or affinity allow its volume's zone.")


def _fit_together(requirements: Sequence[Sequence[Terms]], host: Host) -> bool:
    """Whether one node could meet an alternative of each."""
    for number, chosen in enumerate(itertools.product(*requirements)):
        if number >= _MOST_COMBINATIONS or not _conflicts([term for terms in chosen for term in terms], host):
            return True
    return False


def _place_of(volume: PersistentVolume) -> str:
    terms = [term for choice in volume.affinity for term in choice if term.operator == "In"]
    narrowest = [term for term in terms if not term.key.endswith("region")] or terms
    return join_names({value or '""' for term in narrowest for value in term.values}) or "a place of its own"


def _topology(pod: PendingPod, host: Host, view: ClusterView) -> Iterator[Unmet]:
    placement = pod.placement
    affinities = [term for term in placement.pod_terms if not term.is_anti]
    keys = {term.topology_key: "pod affinity" for term in affinities}
    keys |= dict.fromkeys(placement.spread_keys, "topology spread")
    lacking = [key for key in keys if not host.can_meet([Term(key, "Exists")])]
    for key in lacking:
        text = f"the pod's {keys[key]} goes by the label {key}, and {host.title} has no such label"
        yield Unmet(CauseCode.TOPOLOGY, text, f"Correct that topologyKey, or give the pool's nodes the label {key}.")
    for term in placement.pod_terms:
        peers = view.snapshot.peers.get(term.peers_key)
        # The first pod of a group that wants to be together may start anywhere.
        may_be_first = term.matches_itself and not term.is_anti and len(affinities) > 1
        if peers is not None and term.topology_key not in lacking and not may_be_first:
            yield from _against_its_peers(term, [view.nodes.get(name) for name in peers], host)


def _against_its_peers(term: PodTerm, nodes: list[Node | None], host: Host) -> Iterator[Unmet]:
    key = term.topology_key
    taken = tuple(sorted({node.labels[key] for node in nodes if node and key in node.labels}))
    peers = f"a pod with {term.selector}" if term.selector else "another pod"
    if term.is_anti:
        if taken and not host.can_meet([Term(key, "NotIn", taken)]):
            text = f"the pod must not share its {key} with {peers}, and one runs in each that {host.title} has"
            fix = "Lower the workload's replicas, loosen its podAntiAffinity, or let the pool use more zones."
            yield Unmet(CauseCode.TOPOLOGY, f"{text}: {host.value_of(Term(key, 'Exists'))}", fix)
        return
    fix = "Make room where that pod runs, or loosen the podAffinity."
    if not taken and not term.matches_itself and None not in nodes:
        text = f"the pod must share its {key} with {peers}, and none runs on a node with that label"
        yield Unmet(CauseCode.TOPOLOGY, text, "Start that pod first, or correct the podAffinity's labelSelector.")
    elif taken and not host.can_meet([Term(key, "In", taken)]):
        own = "a new node has a name of its own" if host.is_new and key == names.HOSTNAME_LABEL else None
        found = own or f"{host.title} has {host.value_of(Term(key, 'Exists'))}"
        text = f"the pod must share its {key} with {peers}, which runs in {join_names(taken)}, and {found}"
        yield Unmet(CauseCode.TOPOLOGY, text, fix)


def _room(pod: PendingPod, host: Host) -> Iterator[Unmet]:
    for resource, needed in (*pod.needs, ("pods", 1000)):
        room = host.room_for(resource)
        if room and needed > room.left:
            wanted = "needs a place" if resource == "pods" else f"requests {resource}={show(resource, needed)}"
            yield Unmet(room.code, f"the pod {wanted}, and {host.title} {room.text}", room.advice)
