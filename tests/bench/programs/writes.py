"""The bare writes that clear ghosts, with no read and no record: writes.py NAMESPACE PODS NODE=CLAIM=POD_PREFIX..."""

import http.client
import json
import os
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor

AT_ONCE = 12  # as healer's repairs; its Events have a queue of their own
FOLDER = os.environ["HEALER_SERVICE_ACCOUNT_DIR"]
TAINT = {"key": "node.kubernetes.io/out-of-service", "value": "healer", "effect": "NoExecute"}


def clear(ghosts: list[str], namespace: str, pods: int) -> None:
    with open(f"{FOLDER}/token") as file:
        login = {"Authorization": f"Bearer {file.read()}"}
    address = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"])
    kube = http.client.HTTPSConnection(*address, context=ssl.create_default_context(cafile=f"{FOLDER}/ca.crt"))

    def write(method: str, path: str, body: dict) -> None:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        kube.request(method, path, json.dumps(body), login | {"Content-Type": kind})
        response = kube.getresponse()
        answer = response.read()
        if response.status != 200:
            raise SystemExit(f"{response.status} {answer[:200]}")

    for node, claim, prefix in (each.split("=") for each in ghosts):
        write("PATCH", f"/api/v1/nodes/{node}", {"spec": {"taints": [TAINT]}})
        for number in range(pods):
            write("DELETE", f"/api/v1/namespaces/{namespace}/pods/{prefix}-{number}", {"gracePeriodSeconds": 0})
        for path in (f"/api/v1/nodes/{node}", f"/apis/karpenter.sh/v1/nodeclaims/{claim}"):
            write("PATCH", path, {"metadata": {"finalizers": None}})


if __name__ == "__main__":
    namespace, pods_each, *named = sys.argv[1:]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        shares = [named[start::AT_ONCE] for start in range(AT_ONCE)]
        list(pool.map(lambda share: clear(share, namespace, int(pods_each)), shares))
