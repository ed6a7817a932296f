"""What a machine holds, and what its end would lose."""

import re
from collections import Counter
from shlex import quote

from healer.model import names
from healer.model.findings import Risk, RiskKind
from healer.model.instances import InstanceState, short_name
from healer.model.machines import Machine
from healer.model.objects import DisruptionBudget, PersistentVolume, Pod, Ref, Term
from healer.model.reasons import Blocker, Reason, unread
from healer.model.scheduling import is_zonal
from healer.model.selectors import selects
from healer.model.snapshot import Kind
from healer.model.state import State
from healer.model.text import join_names
from healer.model.view import ClusterView
from healer.safety.guard_input import GuardInput

# Every new machine has these too. A folder under /tmp or /usr/local is someone's own.
_SYSTEM_PATH = re.compile(
    r"/(dev|proc|sys|run|etc|boot|s?bin|lib(32|64)?|opt/cni|usr/(local/)?(s?bin|lib(32|64|exec)?|include|src)"
    r"|var/(run|log|lock|lib/(docker|containerd|containers|kubelet|cni)))(/.*)?"
    r"|/(tmp|var/tmp|usr)|/usr/share/(zoneinfo|ca-certificates)(/.*)?|.*\.sock(et)?"
)
_SET_AT_LAUNCH = re.compile(
    r"(beta\.|node\.)?kubernetes\.io/(os|arch|instance-type)|karpenter\.sh/(nodepool|capacity-type)"
    r"|karpenter\.(k8s\.aws|azure\.com)/.*"
)
_NAME_KEYS = (names.HOSTNAME_LABEL, "metadata.name")
# What the findings on launches rest on, beyond what every disruption needs.
_SHOW_LAUNCHES = (Kind.CLASSES, Kind.OVERLAYS, Kind.EVENTS, Kind.LEADERS, Kind.WEBHOOKS)


def tied_pods(machine: Machine, view: ClusterView) -> list[Pod]:
    """Unable to start elsewhere until the machine is gone or back."""
    volumes = filter(None, (view.volumes.get(attachment.volume) for attachment in machine.volumes))
    attached = {volume.claim for volume in volumes if not volume.is_shared}
    return [
        pod for pod in machine.workloads if pod.is_stateful or not attached.isdisjoint(_claims(pod, pod.volume_claims))
    ]


def held_pods(machine: Machine, view: ClusterView) -> list[Pod]:
    return [pod for pod in tied_pods(machine, view) if pod.deleted]


def down_pods(machine: Machine, view: ClusterView) -> list[Ref]:
    """Also before Kubernetes has marked them, and those that wait elsewhere for its volumes."""
    if machine.kubelet_alive:
        is_sick = machine.node is not None and not machine.node.is_ready
        pods = [pod for pod in held_pods(machine, view) if is_sick and not pod.is_ready]
        return [Ref("Pod", pod.full_name, pod.uid) for pod in pods]
    own = [Ref("Pod", pod.full_name, pod.uid) for pod in tied_pods(machine, view) if pod.is_stuck or not pod.is_forced]
    return [*own, *(pod.ref for pod in view.waiting_for_volumes(machine.volumes))]


def lost(machine: Machine, view: ClusterView) -> list[str]:
    """What a machine that is gone took along."""
    volumes = (
        f"the local PersistentVolume {each.name}. {how_to_start_afresh(each)}" for each in local_volumes(machine, view)
    )
    return [*volumes, *host_directories(machine, view.state)] if machine.state is InstanceState.GONE else []


def how_to_start_afresh(volume: PersistentVolume) -> str:
    namespace, claim = map(quote, volume.claim.partition("/")[::2])
    return f"Its pod cannot start until you run `kubectl -n {namespace} delete pvc {claim}`, and delete the pod"


def at_risk(machine: Machine, view: ClusterView) -> list[Risk]:
    if not machine.exists:
        return []
    found = {RiskKind.DATA: _data, RiskKind.CAPACITY: _capacity, RiskKind.SERVING: _serving}
    return [Risk(kind, what) for kind, find in found.items() for what in find(machine, view)]


def keeps_its_data(given: GuardInput) -> Blocker | None:
    if given.context.requested_by_user or given.context.settings.ignore_local_volumes or not given.machine.exists:
        return None
    if not given.view.snapshot.has(Kind.VOLUMES):
        return unread("The PersistentVolumes could not be read, and one may be local to this machine")
    data = join_names(_data(given.machine, given.view))
    return Blocker(Reason.LOCAL_VOLUME, f"Its own disks hold {data}") if data else None


def can_be_replaced(given: GuardInput) -> Blocker | None:
    if given.context.requested_by_user or not given.machine.exists:
        return None
    failed = given.view.snapshot.failed(*_SHOW_LAUNCHES)
    if failed or given.view.launch_stops is None:
        return unread(f"Without the {join_names(failed) or 'findings'}, its pool may be unable to launch another")
    why = _capacity(given.machine, given.view)
    return Blocker(Reason.CANNOT_BE_REPLACED, f"It would lose {why[0]}") if why else None


def nothing_still_serves(given: GuardInput) -> Blocker | None:
    """A deleted NodeClaim's terminationGracePeriod overrides every budget, and the deletion cannot be undone."""
    machine = given.machine
    if given.context.settings.ignore_pod_protection or not (machine.kubelet_alive and machine.workloads):
        return None
    if not given.view.snapshot.has(Kind.PDBS):
        return unread("The PodDisruptionBudgets could not be read, and its pods may still serve")
    serving = _serving(machine, given.view)
    return Blocker(Reason.STILL_SERVING, f"It still runs {join_names(serving)}") if serving else None


def host_directories(machine: Machine, state: State) -> list[str]:
    """With those of pods that have left since the machine fell sick."""
    mounted = (
        f"the host directory {path} ({pod.full_name})"
        for pod in machine.workloads
        for path in pod.host_paths
        if not _SYSTEM_PATH.fullmatch(path)
    )
    return sorted({*mounted, *state.host_directories.get(machine.key, ())})


def local_volumes(machine: Machine, view: ClusterView) -> list[PersistentVolume]:
    pods = [pod for pod in machine.pods or () if not pod.finished]
    claimed = {claim for pod in pods for claim in _claims(pod, pod.volume_claims)}
    scratch = {claim for pod in pods for claim in _claims(pod, pod.scratch_claims)}
    return [
        volume
        for volume in view.volumes_of_machines
        if (volume.is_local and volume.claim in claimed)
        or (volume.claim not in scratch and _is_pinned(volume, machine, view))
    ]


def budgets_over(pod: Pod, view: ClusterView) -> list[DisruptionBudget]:
    keys = (None, *pod.labels.items())
    near = (each for key in keys for each in view.budgets_by_label.get((pod.namespace, key), ()))
    return sorted((each for each in near if selects(each.selector or "", pod.labels)), key=lambda each: each.name)


def serving_pods(machine: Machine, view: ClusterView) -> dict[str, list[DisruptionBudget]]:
    """The Ready pods that have budgets, also while they use their grace period."""
    ready = (pod for pod in machine.workloads if pod.is_ready and (pod.deleted is None or view.now < pod.deleted))
    return {pod.full_name: budgets for pod in ready if machine.kubelet_alive and (budgets := budgets_over(pod, view))}


def _data(machine: Machine, view: ClusterView) -> list[str]:
    volumes = (f"the local PersistentVolume {volume}" for volume in local_volumes(machine, view))
    return [*volumes, *host_directories(machine, view.state)]


def _capacity(machine: Machine, view: ClusterView) -> list[str]:
    stops = view.launch_stops or {}
    why = stops.get(None) or stops.get(machine.pool)
    return [f"capacity that cannot be launched again ({why})"] if why else []


def _serving(machine: Machine, view: ClusterView) -> list[str]:
    leaving = {pod.full_name for pod in machine.workloads if pod.deleted}
    staying = {pod: budgets for pod, budgets in serving_pods(machine, view).items() if pod not in leaving}
    needed = Counter(budget.uid for budgets in staying.values() for budget in budgets)
    return [
        f"the Ready pod {pod}, whose PodDisruptionBudget {budgets[0].name} refuses its eviction"
        for pod, budgets in staying.items()
        if len(budgets) > 1 or budgets[0].allowed < needed[budgets[0].uid]  # Kubernetes never evicts under several
    ]


def _claims(pod: Pod, claims: tuple[str, ...]) -> list[str]:
    return [f"{pod.namespace}/{claim}" for claim in claims]


def _is_pinned(volume: PersistentVolume, machine: Machine, view: ClusterView) -> bool:
    """Its node affinity fits this machine, and no other that could be launched."""
    labels = machine.labels
    own_names = {*map(short_name, (*machine.node_names, labels.get(names.HOSTNAME_LABEL, machine.ref.name)))}
    own_names |= machine.instance.names if machine.instance else set()

    def is_met(term: Term) -> bool:
        if term.key in labels and term.key not in _NAME_KEYS:
            return term.allows(labels[term.key])
        return not own_names.isdisjoint(map(short_name, term.values))  # a Node that has gone took its labels along

    def pins(term: Term) -> bool:
        if term.operator not in ("In", "Exists") or is_zonal(term) or _SET_AT_LAUNCH.fullmatch(term.key):
            return False
        pool = view.pools.get(machine.pool or "")
        if pool and any(each.key == term.key for each in pool.requirements):
            return False
        return volume.is_local or not (is_met(term) and _every_neighbour_has(term.key, machine, view))

    choices = [list(filter(pins, terms)) for terms in volume.affinity]
    return all(choices) and any(all(map(is_met, terms)) for terms in choices)


def _every_neighbour_has(key: str, machine: Machine, view: ClusterView) -> bool:
    """A network disk's driver gives the same label to every node that it runs on."""
    others = [each.node for each in view.by_pool.get(machine.pool, ()) if each is not machine and each.node]
    values = {node.labels.get(key) for node in others if node.is_ready}
    return key not in _NAME_KEYS and key in machine.labels and values == {machine.labels[key]}
