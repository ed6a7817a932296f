"""The floor: reads a report's bytes in turn, and parses nothing but page tokens. floor.py NODE=INSTANCE...

It is told the ghosts, since it cannot find them. It prints how many bytes it read.
"""

import http.client
import os
import ssl
import sys
from collections.abc import Callable
from urllib.parse import quote, urlencode

LISTS = (
    "/api/v1/nodes",
    "/apis/karpenter.sh/v1/nodeclaims",
    "/apis/karpenter.sh/v1/nodepools",
    "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases",
    "/apis/storage.k8s.io/v1/volumeattachments",
)
MOST_PAGES = 1000
FOLDER = os.environ["HEALER_SERVICE_ACCOUNT_DIR"]


def drain(page: Callable[[str], bytes], opening: bytes, closing: bytes) -> int:
    token, size = "", 0
    for _ in range(MOST_PAGES):
        body = page(token)
        size += len(body)
        if (found := body.find(opening)) < 0:
            return size
        start = found + len(opening)
        if not (token := body[start : body.index(closing, start)].decode()):
            return size
    raise SystemExit("the list does not end")


def virtual_machines(ghosts: list[str]) -> int:
    arm = http.client.HTTPSConnection(os.environ["HEALER_AZURE_ENDPOINT"].removeprefix("https://"), timeout=60)

    def get(path: str, token: str = "") -> bytes:
        query = "?api-version=1" + (token and f"&$skiptoken={token}")
        arm.request("GET", path + query, headers={"Authorization": "Bearer lab-access-token"})
        response = arm.getresponse()
        if response.status != (404 if path in ghosts else 200):
            raise SystemExit(f"{response.status} {response.read()[:200]}")
        return response.read()

    listing = drain(lambda token: get(ghosts[0].rpartition("/")[0], token), b"skiptoken=", b'"')
    return listing + sum(len(get(each)) for each in ghosts)


def main(ghosts: dict[str, str]) -> None:
    with open(f"{FOLDER}/token") as file:
        login = {"Authorization": f"Bearer {file.read()}", "Accept-Encoding": "identity"}
    kube = http.client.HTTPSConnection(
        os.environ["KUBERNETES_SERVICE_HOST"],
        int(os.environ["KUBERNETES_SERVICE_PORT"]),
        context=ssl.create_default_context(cafile=f"{FOLDER}/ca.crt"),
        timeout=60,
    )
    ec2 = http.client.HTTPConnection(os.environ["AWS_ENDPOINT_URL"].removeprefix("http://"), timeout=60)

    def answer(connection: http.client.HTTPConnection, *accepted: int) -> bytes:
        response = connection.getresponse()
        if response.status not in accepted:
            raise SystemExit(f"{response.status} {response.read()[:200]}")
        return response.read()

    def objects(path: str, query: str = "") -> int:
        def page(token: str) -> bytes:
            kube.request("GET", f"{path}?limit=500{query}" + (token and f"&continue={quote(token)}"), headers=login)
            return answer(kube, 200)

        return drain(page, b'"continue":"', b'"')

    def instances(query: dict[str, str], *accepted: int) -> int:
        def page(token: str) -> bytes:
            ec2.request("POST", "/", urlencode({"Action": "DescribeInstances", **query, "NextToken": token}))
            return answer(ec2, *accepted)

        return drain(page, b"<nextToken>", b"<")

    size = sum(map(objects, LISTS))
    if any(each.startswith("/subscriptions/") for each in ghosts.values()):
        size += virtual_machines(list(ghosts.values()))
    else:
        size += instances({"MaxResults": "500"}, 200)
        size += instances({f"InstanceId.{place}": each for place, each in enumerate(ghosts.values(), 1)}, 200, 400)
    size += sum(objects("/api/v1/pods", f"&resourceVersion=0&fieldSelector=spec.nodeName%3D{name}") for name in ghosts)
    print(size)


if __name__ == "__main__":
    main(dict(argument.split("=") for argument in sys.argv[1:]))
