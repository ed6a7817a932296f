"""The plain script: finds ghosts through the SDKs' typed calls, one after another, and prints each with its pods.

Its pages, its encoding and its reads of pods from the cache are healer's, so that those explain no difference.
"""

import asyncio
import json
import os
from datetime import UTC, datetime, timedelta

import boto3
from botocore.exceptions import ClientError
from kubernetes_asyncio import client
from kubernetes_asyncio.config.incluster_config import InClusterConfigLoader

MOST_PAGES = 1000
FOLDER = os.environ["HEALER_SERVICE_ACCOUNT_DIR"]


async def everything(call, *arguments, **options) -> list:
    items, token = [], None
    for _ in range(MOST_PAGES):
        page = await call(*arguments, limit=500, _continue=token, **options)
        if isinstance(page, dict):  # custom objects have no types
            items += page["items"]
            token = page["metadata"].get("continue")
        else:
            items += page.items
            token = page.metadata._continue
        if not token:
            return items
    raise SystemExit("the list does not end")


def list_instances(ec2) -> list[dict]:
    pages = ec2.get_paginator("describe_instances").paginate(
        Filters=[{"Name": "tag-key", "Values": ["karpenter.sh/nodepool"]}],
        PaginationConfig={"PageSize": 500, "MaxItems": 500 * MOST_PAGES},
    )
    return [each for page in pages for reservation in page["Reservations"] for each in reservation["Instances"]]


def is_gone(ec2, instance_id: str) -> bool:
    try:
        reservations = ec2.describe_instances(InstanceIds=[instance_id])["Reservations"]
    except ClientError as error:
        if error.response["Error"]["Code"] == "InvalidInstanceID.NotFound":
            return True
        raise
    return reservations[0]["Instances"][0]["State"]["Name"] == "terminated"


async def main() -> None:
    configuration = client.Configuration()
    InClusterConfigLoader(f"{FOLDER}/token", f"{FOLDER}/ca.crt", False).load_and_set(configuration)
    ec2 = boto3.client("ec2", region_name=os.environ["AWS_REGION"])
    async with client.ApiClient(configuration) as api:
        api.set_default_header("Accept-Encoding", "identity")
        core, custom = client.CoreV1Api(api), client.CustomObjectsApi(api)
        instances = list_instances(ec2)
        nodes = await everything(core.list_node)
        claims = await everything(custom.list_cluster_custom_object, "karpenter.sh", "v1", "nodeclaims")
        leases = await everything(client.CoordinationV1Api(api).list_namespaced_lease, "kube-node-lease")
        attachments = await everything(client.StorageV1Api(api).list_volume_attachment)

        running = {each["InstanceId"] for each in instances if each["State"]["Name"] != "terminated"}
        claim_of = {each["status"]["providerID"]: each["metadata"]["name"] for each in claims}
        lately = datetime.now(UTC) - timedelta(minutes=1)
        beating = {each.metadata.name for each in leases if each.spec.renew_time > lately}
        ghosts = {}
        for node in nodes:
            name, instance_id = node.metadata.name, node.spec.provider_id.rpartition("/")[2]
            is_ready = any(each.type == "Ready" and each.status == "True" for each in node.status.conditions)
            if is_ready or name in beating or instance_id in running or not is_gone(ec2, instance_id):
                continue
            pods = await core.list_pod_for_all_namespaces(field_selector=f"spec.nodeName={name}", resource_version="0")
            ghosts[name] = {
                "claim": claim_of.get(node.spec.provider_id),
                "pods": len(pods.items),
                "volumes": sum(each.spec.node_name == name for each in attachments),
            }
    print(json.dumps(ghosts))


if __name__ == "__main__":
    asyncio.run(main())
