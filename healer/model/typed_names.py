"""Names as people type them: NAME, NAMESPACE/NAME, KIND/NAME or KIND/NAMESPACE/NAME."""

import re
from dataclasses import dataclass

from healer.model.providers import parse_provider_id

_KINDS = {
    **dict.fromkeys(("pod", "pods", "po"), "pod"),
    **dict.fromkeys(("pvc", "persistentvolumeclaim"), "claim"),
    **dict.fromkeys(("pv", "persistentvolume"), "volume"),
    **dict.fromkeys(("deploy", "deployment", "deployments", "deployment.apps"), "Deployment"),
    **dict.fromkeys(("sts", "statefulset", "statefulsets", "statefulset.apps"), "StatefulSet"),
    **dict.fromkeys(("nodeclass", "ec2nodeclass", "aksnodeclass"), "class"),
    "nodepool": "pool",
}
# What each kind of workload adds to its name to name a pod. Kubernetes draws the random parts from these characters.
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
_POD_SUFFIXES = {"StatefulSet": "-[0-9]+", "Deployment": f"-{_RANDOM}{{1,10}}-{_RANDOM}{{5}}"}
WORKLOAD_KINDS = tuple(_POD_SUFFIXES)


@dataclass(frozen=True)
class TypedName:
    kind: str | None
    namespace: str | None
    name: str

    @classmethod
    def of(cls, typed: str, default_namespace: str | None = None) -> "TypedName":
        *before, name = typed.split("/")
        kind = _KINDS.get(before[0].lower()) if before else None
        return cls(kind, "/".join(before[bool(kind) :]) or default_namespace, name)

    def means(self, full_name: str) -> bool:
        """Whether it names that namespace/name. An object of the whole cluster is in every namespace."""
        namespace, _, name = full_name.rpartition("/")
        return name == self.name and (not namespace or self.namespace in (None, namespace))

    def covers_pod(self, full_name: str) -> bool:
        """Whether it names that pod or its workload. Of a pod that has gone, only the name is known."""
        namespace, _, name = full_name.rpartition("/")
        suffixes = [suffix for kind, suffix in {"pod": "", **_POD_SUFFIXES}.items() if self.kind in (None, kind)]
        is_named = any(re.fullmatch(re.escape(self.name) + suffix, name) for suffix in suffixes)
        return is_named and self.namespace in (None, namespace)


def bare_name(asked: str) -> str:
    """Strip the kind from a name, or all but the machine's name from a providerID."""
    if instance := parse_provider_id(asked):
        return instance.name
    kind, _, rest = asked.partition("/")
    return rest if kind.lower() in ("node", "nodeclaim", "instance", "nodepool", "pod", "pods", "po") else asked
