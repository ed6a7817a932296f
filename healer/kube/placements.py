"""What a pod asks of the scheduler: where it may run, and how much room it needs."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache

from healer.kube import pod_wire, wire
from healer.kube.records import selector_of, term_of
from healer.model.objects import Term
from healer.model.quantities import thousandths
from healer.model.scheduling import Placement, PodTerm, Toleration
from healer.model.selectors import selects

_amount = lru_cache(maxsize=500)(thousandths)


def placement_of(pod: pod_wire.Pod) -> Placement:
    spec = pod.spec
    affinity = spec.affinity or pod_wire.Affinity()
    spreads = spec.topology_spread_constraints or ()
    return _placement(
        tuple(sorted((spec.node_selector or {}).items())),
        affinity.node_affinity.required,
        spec.tolerations or (),
        tuple(_pod_terms(affinity, pod.metadata)),
        tuple(spread.topology_key for spread in spreads if spread.when_unsatisfiable == "DoNotSchedule"),
    )


@lru_cache(maxsize=200)
def _placement(
    selector: tuple[tuple[str, str], ...],
    required: wire.NodeTerms,
    tolerations: tuple[pod_wire.Toleration, ...],
    pod_terms: tuple[PodTerm, ...],
    spread_keys: tuple[str, ...],
) -> Placement:
    always = tuple(Term(key, "In", (value,)) for key, value in selector)
    choices = []
    for term in required.node_selector_terms or (wire.NodeTerm(),):
        choices.append((*always, *map(term_of, (*(term.match_expressions or ()), *(term.match_fields or ())))))
    return Placement(tuple(choices), tuple(map(_toleration, tolerations)), pod_terms, spread_keys)


def _toleration(raw: pod_wire.Toleration) -> Toleration:
    return Toleration(raw.key, None if raw.operator == "Exists" else raw.value, raw.effect)


def _pod_terms(affinity: pod_wire.Affinity, metadata: wire.Metadata) -> Iterator[PodTerm]:
    for is_anti, section in ((False, affinity.pod_affinity), (True, affinity.pod_anti_affinity)):
        for term in section.required or ():
            namespaces = term.namespaces or (metadata.namespace,)
            is_plain = term.label_selector is not None and term.namespace_selector is None and len(namespaces) == 1
            selector = selector_of(term.label_selector or wire.Selector())
            try:
                matches = metadata.namespace in namespaces and selects(selector, metadata.labels or {})
            except ValueError:
                is_plain = False
                matches = False
            yield PodTerm(term.topology_key, selector, namespaces[0] if is_plain else None, is_anti, matches)


def needs_of(spec: pod_wire.Spec) -> tuple[tuple[str, int], ...]:
    """Add up a pod's requests as the scheduler does. An init container runs alone, but for the sidecars before it."""
    sidecars: Counter[str] = Counter()
    at_the_start: Counter[str] = Counter()
    for container in spec.init_containers or ():
        own = _amounts(container.resources.requests)
        at_the_start |= sidecars + own
        if container.restart_policy == "Always":
            sidecars += own
    running = sum((_amounts(container.resources.requests) for container in spec.containers or ()), sidecars)
    of_the_pod = Counter({**(running | at_the_start), **_amounts(spec.resources.requests)})
    return tuple(sorted((of_the_pod + _amounts(spec.overhead)).items()))


def _amounts(requests: Mapping[str, object] | None) -> Counter[str]:
    return Counter({name: _amount(str(quantity)) or 0 for name, quantity in (requests or {}).items()})
