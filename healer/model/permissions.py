"""One thing that RBAC may allow."""

from dataclasses import dataclass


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
