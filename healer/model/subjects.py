"""What a name that a person typed may mean, besides a machine: a pod, a workload, a volume, a pool or a node class."""

from collections.abc import Iterable
from dataclasses import dataclass

from healer.errors import InputError
from healer.model.objects import Pod, Ref
from healer.model.scheduling import PendingPod
from healer.model.snapshot import Snapshot
from healer.model.text import join_names
from healer.model.typed_names import WORKLOAD_KINDS, TypedName


@dataclass(frozen=True)
class Subject:
    ref: Ref
    trail: tuple[str, ...] = ()  # how it leads to its nodes
    nodes: tuple[str, ...] = ()
    pods: tuple[str, ...] = ()
    volumes: tuple[str, ...] = ()

    @property
    def is_a_workload(self) -> bool:
        return self.ref.kind in WORKLOAD_KINDS


def subjects(snapshot: Snapshot, asked: str) -> list[Subject]:
    typed = TypedName.of(asked, snapshot.asker.namespace)
    is_meant = typed.means
    seen: list[Pod | PendingPod] = [*snapshot.pending_pods, *snapshot.asked_pods]
    pods = {pod.full_name: pod for pod in [*seen, *(pod for each in snapshot.pods.values() for pod in each)]}.values()
    bound = {each.name: each.claim for each in snapshot.volumes}
    claims = {*bound.values(), *(claim for pod in pods for claim in _claims(pod))}
    volumes = {*bound, *(attachment.volume for attachment in snapshot.attachments)}

    def of_claim(ref: Ref, claim: str, own_volumes: list[str]) -> Subject:
        users = [pod for pod in pods if claim in _claims(pod)]
        return _subject(snapshot, ref, users, own_volumes)

    def volumes_of(wanted: list[str]) -> list[str]:
        return [volume for volume, claim in bound.items() if claim in wanted]

    found = {
        "pool": [Subject(pool.ref) for pool in snapshot.pools if is_meant(pool.name)],
        "class": [Subject(node_class.ref) for node_class in snapshot.classes if is_meant(node_class.name)],
        "pod": [
            _subject(snapshot, Ref("Pod", pod.full_name, pod.uid), [pod], volumes_of(_claims(pod)))
            for pod in pods
            if is_meant(pod.full_name)
        ],
        "workload": [
            _subject(snapshot, ref, own, [])
            for ref, own in _workloads(snapshot, pods).items()
            if is_meant(ref.name) and typed.kind in (None, ref.kind)
        ],
        "claim": [
            of_claim(Ref("PersistentVolumeClaim", claim), claim, volumes_of([claim]))
            for claim in sorted(filter(is_meant, claims))
        ],
        "volume": [
            of_claim(Ref("PersistentVolume", volume), bound.get(volume, ""), [volume])
            for volume in filter(is_meant, volumes)
        ],
    }
    if typed.kind is None:
        return next(filter(None, found.values()), [])
    return found["workload" if typed.kind in WORKLOAD_KINDS else typed.kind]


def _workloads(snapshot: Snapshot, pods: Iterable[Pod | PendingPod]) -> dict[Ref, list[Pod | PendingPod]]:
    found: dict[Ref, list[Pod | PendingPod]] = {ref: [] for ref in snapshot.asked_workloads}
    for pod in pods:
        owner, _, name = pod.owner.partition("/")
        if kind := {"ReplicaSet": "Deployment", "StatefulSet": "StatefulSet"}.get(owner):
            found.setdefault(Ref(kind, f"{pod.namespace}/{name}"), []).append(pod)
    return found


def the_subject(snapshot: Snapshot, name: str) -> Subject | None:
    found = subjects(snapshot, name)
    if len(found) > 1:
        choices = join_names((f"{each.ref.kind.lower()}/{each.ref.name}" for each in found), 5)
        raise InputError(f"{name} could mean several things. Name one of {choices}.")
    return found[0] if found else None


def _claims(pod: Pod | PendingPod) -> list[str]:
    return [f"{pod.namespace}/{claim}" for claim in pod.volume_claims]


def _subject(snapshot: Snapshot, ref: Ref, pods: list[Pod | PendingPod], volumes: list[str]) -> Subject:
    attached = [attachment for attachment in snapshot.attachments if attachment.volume in volumes]
    trail = [f"Pod {pod.full_name} " + (f"is on {pod.node}" if pod.node else "has no node") for pod in pods]
    trail += [
        f"The volume {each.volume} is {'' if each.is_attached else 'not '}attached to {each.node}" for each in attached
    ]
    nodes = dict.fromkeys(filter(None, [*(pod.node for pod in pods), *(each.node for each in attached)]))
    return Subject(ref, tuple(trail), tuple(nodes), tuple(pod.full_name for pod in pods), tuple(volumes))
