"""Asking the API server who the caller is and what they may do. These reviews store nothing."""

from healer.kube.api import Api
from healer.kube.wire import as_json
from healer.model.permissions import Permission


async def who_am_i(api: Api) -> str | None:
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    answer = await api.review("identity", review)
    username: str | None = answer.get("status", {}).get("userInfo", {}).get("username")
    return username


async def is_allowed(api: Api, permission: Permission) -> bool:
    resource, _, subresource = permission.resource.partition("/")
    attributes = {
        "verb": permission.verb,
        "group": permission.group,
        "resource": resource,
        "subresource": subresource,
        "namespace": permission.namespace,
        "name": permission.name,
    }
    answer = await api.review("access", {"spec": {"resourceAttributes": attributes}})
    return bool(answer.get("status", {}).get("allowed"))


async def server_version(api: Api) -> str:
    return str(as_json(await api.get("/version")).get("gitVersion"))
