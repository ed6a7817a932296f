"""One thing that RBAC may allow."""

from collections.abc import Iterable
from dataclasses import dataclass

CRDS = "customresourcedefinitions.apiextensions.k8s.io"
ATTACHMENTS = "volumeattachments.storage.k8s.io"
OWN_NAMESPACE = "(healer's)"


@dataclass(frozen=True)
class Permission:
    verb: str
    resource: str
    group: str = ""
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        resource = f"{self.resource}.{self.group}" if self.group else self.resource
        return f"{self.verb} {resource}{f' {self.name}' if self.name else ''}" + (
            f" in {self.namespace}" if self.namespace else ""
        )


def may(verbs: str, resource: str, namespace: str = "", only: Iterable[str] = ("",)) -> list[Permission]:
    resource, _, subresource = resource.partition("/")
    plural, _, group = resource.partition(".")
    plural += f"/{subresource}" if subresource else ""
    return [Permission(verb, plural, group, namespace, name) for name in only for verb in verbs.split()]
