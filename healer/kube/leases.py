"""healer's own two Leases, as anyone may read them."""

from healer.kube import paths
from healer.kube.api import Api
from healer.kube.wire import Json, as_json

ACTOR = "healer-actor"
LEADER = "healer-leader"


async def read_lease(api: Api, namespace: str, name: str) -> Json | None:
    return await api.find(f"{paths.leases(namespace)}/{name}", as_json)


def holder_of(lease: Json | None) -> str | None:
    return (lease or {}).get("spec", {}).get("holderIdentity") or None
