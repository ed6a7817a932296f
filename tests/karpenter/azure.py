"""As much of Resource Manager and Entra as Karpenter's Azure provider needs, and the truth about each VM."""

import base64
import json
import re
import shlex
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from tests.lab import objects
from tests.lab.background import HttpServer
from tests.lab.certs import Certs

from .machines import Machine

SUBSCRIPTION, GROUP, LOCATION = "00000000-0000-0000-0000-000000000001", "MC_prod_prod_westeurope", "westeurope"
HOME = f"/subscriptions/{SUBSCRIPTION}/resourceGroups/{GROUP}/providers"
SUBNET = f"{HOME}/Microsoft.Network/virtualNetworks/aks-vnet-12345678/subnets/aks-subnet"
# A refusal sets a size aside for every pool, so each story of one has a size of its own.
SIZES = [
    f"Standard_D2{kind}_v{version}"
    for kind in ("s", "as", "ds", "ads")
    for version in (5, 4)
    if kind + str(version) != "ads4"
]
CREATED_IN = 10
# By name: the call that is refused, and Azure's code and words. The provider matches on these.
REFUSALS = {
    "subnet-full": (
        "nic",
        "SubnetIsFull",
        "Subnet aks-subnet with address prefix 10.0.0.0/24 does not have enough capacity.",
    ),
    "policy": ("vm", "RequestDisallowedByPolicy", "The resource was disallowed by policy."),
    "linked": ("nic", "LinkedAuthorizationFailed", "The client may not perform the action 'join/action'."),
    "family-quota": (
        "vm",
        "OperationNotAllowed",
        "It results in exceeding approved Family Cores quota. Current Limit: 0",
    ),
    "spot-quota": ("vm", "OperationNotAllowed", "It results in exceeding approved LowPriorityCores quota."),
    "regional-quota": ("vm", "OperationNotAllowed", "It results in exceeding approved Total Regional Cores quota."),
    "sku": ("vm", "SkuNotAvailable", "The requested VM size is currently not available."),
    "allocation": ("operation", "AllocationFailed", "We do not have sufficient capacity for the requested VM size."),
    "zonal-allocation": ("operation", "ZonalAllocationFailed", "We do not have sufficient capacity in this zone."),
    "extension": ("extension", "VMExtensionProvisioningError", "Enable failed: command terminated with exit status=50"),
}


@dataclass(kw_only=True)
class Vm(Machine):
    body: dict

    def describe(self) -> dict:
        state = "Deleting" if self.ending_since else "Succeeded" if time.monotonic() > self.born else "Creating"
        statuses = [
            {"code": f"ProvisioningState/{state.lower()}", "time": self.launched},
            {"code": "PowerState/running"},
        ]
        known = {"provisioningState": state, "timeCreated": self.launched, "instanceView": {"statuses": statuses}}
        named = {"id": f"{HOME}/Microsoft.Compute/virtualMachines/{self.name}", "name": self.name}
        return self.body | named | {"properties": self.body.get("properties", {}) | known}


class Azure(HttpServer):
    name, crds, driver = "azure", "azure-v1.7.1", "disk.csi.azure.com"

    def __init__(self, directory: Path, certs: Certs, *, has_script_extension=False):
        self.bootstrapper = _Bootstrapper() if has_script_extension else None
        self.instances: dict[str, Vm] = {}
        self.refusals: dict[str, str] = {}  # by pool
        self._nics: dict[str, dict] = {}
        self._operations: dict[str, object] = {}  # each gives its status
        self._directory, self._certs = directory, certs
        (directory / "token").write_text("lab")
        super().__init__(certs.server_context())

    def launch_system_machine(self) -> Vm:
        return self._launch("aks-system-12345678-vms1", {"location": LOCATION, "zones": ["1"]})

    def node_class(self) -> dict:
        return objects.resource(
            "karpenter.azure.com/v1beta1", "AKSNodeClass", {"name": "default"}, spec={"imageFamily": "Ubuntu2204"}
        )

    def login(self, who: str) -> dict[str, str]:
        env = {"AZURE_TOKEN_CREDENTIALS": "WorkloadIdentityCredential", "AZURE_CLIENT_ID": who}
        # With any other tenant, Go's SDK first asks the public Entra about the authority.
        env |= {"AZURE_TENANT_ID": "adfs", "AZURE_FEDERATED_TOKEN_FILE": str(self._directory / "token")}
        return env | {
            "AZURE_AUTHORITY_HOST": self.url,
            "HEALER_AZURE_ENDPOINT": self.url,
            "SSL_CERT_FILE": str(self._certs.ca),
        }

    def karpenter(self, program: Path, plane) -> tuple[list, dict[str, str]]:
        """It insists on a pod's token, so it gets a /var/run of its own."""
        account = self._directory / "run" / "secrets" / "kubernetes.io" / "serviceaccount"
        account.mkdir(parents=True)
        (account / "token").write_text(json.loads(plane.admin_kubeconfig.read_text())["users"][0]["user"]["token"])
        (account / "ca.crt").write_bytes(self._certs.ca.read_bytes())
        places = dict.fromkeys(("resourceManagerEndpoint", "activeDirectoryEndpoint", "tokenAudience"), self.url)
        (cloud := self._directory / "cloud.json").write_text(json.dumps({"name": "AzureLabCloud"} | places))
        env = self.login("KARPENTER") | {
            "PATH": "/usr/bin:/bin",
            "AZURE_ENVIRONMENT_FILEPATH": str(cloud),
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": plane.url.rpartition(":")[2],
            "CLUSTER_ENDPOINT": "https://prod-12345678.hcp.westeurope.azmk8s.invalid",
            "KUBELET_BOOTSTRAP_TOKEN": "abcdef.0123456789abcdef",
            "SSH_PUBLIC_KEY": "ssh-rsa lab",
            "VNET_SUBNET_ID": SUBNET,
            "VNET_GUID": SUBSCRIPTION,
            "AZURE_SUBSCRIPTION_ID": SUBSCRIPTION,
            "LOCATION": LOCATION,
            "AZURE_NODE_RESOURCE_GROUP": GROUP,
            "DISABLE_LEADER_ELECTION": "true",
            "ENABLE_AZURE_SDK_LOGGING": "false",
        }
        if self.bootstrapper:
            env |= {"PROVISION_MODE": "bootstrappingclient"}
            env |= {"NODEBOOTSTRAPPING_SERVER_URL": self.bootstrapper.url.removeprefix("http://")}
        mount = f"mount --bind {shlex.quote(str(self._directory / 'run'))} /var/run"
        return ["unshare", "--mount", "sh", "-c", f'{mount} && exec "$0"', program], env

    def close(self) -> None:
        if self.bootstrapper:
            self.bootstrapper.close()
        super().close()

    async def handle(self, request: web.Request) -> web.Response:
        path, body = (
            request.path.rstrip("/"),
            await request.json() if request.content_type == "application/json" and request.can_read_body else {},
        )
        kind, _, name = path.lower().partition("/providers/")[2].partition("/")[2].partition("/")
        if path.endswith("/openid-configuration"):
            base = f"{self.url}/adfs"
            return web.json_response(
                {
                    "issuer": base,
                    "authorization_endpoint": f"{base}/authorize",
                    "token_endpoint": f"{base}/oauth2/token",
                }
            )
        if path.endswith("/token"):
            return web.json_response(
                {"access_token": (await request.post())["client_id"], "token_type": "Bearer", "expires_in": 86400}
            )
        if "/operations/" in path:
            return web.json_response(self._operations[path.rpartition("/")[2]](), headers={"Retry-After": "2"})
        if kind == "virtualmachines" and name:
            return self._vm(request, name, body)
        if kind == "networkinterfaces":
            return self._nic(request.method, name, body)
        return web.json_response(self._read(kind, path, body))

    def _read(self, kind: str, path: str, body: dict) -> dict:
        existing = [each.describe() for each in self.instances.values() if each.state != "terminated"]
        if kind == "resources":  # Resource Graph
            rows = existing if "virtualmachines" in body["query"] else list(self._nics.values())
            return {"data": [each for each in rows if "karpenter.sh_nodepool" in each.get("tags", {})]}
        if kind == "virtualnetworks":
            return {"id": SUBNET, "name": "aks-subnet", "properties": {"addressPrefix": "10.0.0.0/24"}}
        image = {"name": "202601.01.0", "properties": {"publishedDate": "2026-01-01T00:00:00Z"}}
        lists = {"virtualmachines": existing, "skus": list(map(_sku, SIZES))}
        return {"value": [image] if path.endswith("/versions") else lists.get(kind, [])}

    def _nic(self, method: str, name: str, body: dict) -> web.Response:
        if method == "PUT":
            if error := self._refusal("nic", body):
                return web.json_response({"error": error}, status=400)
            self._nics[name] = body | {"id": f"{HOME}/Microsoft.Network/networkInterfaces/{name}", "name": name}
            self._nics[name]["properties"]["provisioningState"] = "Succeeded"
        if name not in self._nics:
            return _not_found(name)
        return web.json_response(self._nics.pop(name) if method == "DELETE" else self._nics[name])

    def _vm(self, request: web.Request, path: str, body: dict) -> web.Response:
        name, _, rest = path.partition("/")
        vm = self.instances.get(name)
        vm = vm if vm and vm.state != "terminated" else None
        if request.method == "PUT" and not rest:
            if error := self._refusal("vm", body):
                return web.json_response({"error": error}, status=409)
            vm = self._launch(name, body)
            vm.kubelet_works = not (self._refusal("operation", body) or self._refusal("extension", body))
            return self._operation(vm.describe(), lambda: time.monotonic() > vm.born, self._refusal("operation", body))
        if vm is None:
            return web.Response(status=204) if request.method == "DELETE" else _not_found(name)
        if request.method == "DELETE":
            vm.end(request.headers["Authorization"].removeprefix("Bearer "))
            return self._operation(None, lambda: vm.state == "terminated")
        if rest == "restart":
            vm.reboot()
            return self._operation(None, lambda: True)
        if request.method == "PUT":
            return self._operation(body, lambda: time.monotonic() > vm.born + 5, self._refusal("extension", vm.body))
        return web.json_response(vm.describe())

    def _refusal(self, call: str, body: dict) -> dict | None:
        at, code, message = REFUSALS.get(
            self.refusals.get(body.get("tags", {}).get("karpenter.sh_nodepool")), [None] * 3
        )
        return {"code": code, "message": message} if at == call else None

    def _operation(self, answer: dict | None, is_done, error: dict | None = None) -> web.Response:
        ended = {"status": "Failed", "error": error} if error else {"status": "Succeeded"}
        self._operations[key := str(uuid.uuid4())] = lambda: ended if is_done() else {"status": "InProgress"}
        link = (
            f"{self.url}/subscriptions/{SUBSCRIPTION}/providers/Microsoft.Compute/locations/{LOCATION}/operations/{key}"
        )
        headers = {"Azure-AsyncOperation": link, "Retry-After": "2"}
        return (
            web.json_response(answer, status=201, headers=headers)
            if answer
            else web.Response(status=202, headers=headers)
        )

    def _launch(self, name: str, body: dict) -> Vm:
        properties = body.get("properties", {})
        script = base64.b64decode(properties.get("osProfile", {}).get("customData", "")).decode()
        given = re.search(r'KUBELET_NODE_LABELS="([^"]+)"', script)
        labels = dict(each.split("=", 1) for each in given[1].split(",")) if given else {}
        labels |= {"topology.kubernetes.io/zone": f"{LOCATION}-1", "topology.kubernetes.io/region": LOCATION}
        labels |= {"node.kubernetes.io/instance-type": properties.get("hardwareProfile", {}).get("vmSize", SIZES[0])}
        place = f"azure://{HOME.replace(GROUP, GROUP.lower())}/Microsoft.Compute/virtualMachines"
        pool, born = body.get("tags", {}).get("karpenter.sh_nodepool"), time.monotonic() + CREATED_IN
        vm = Vm(id=name, name=name, provider_id=f"{place}/{name}", pool=pool, labels=labels, body=body, born=born)
        self.instances = {**self.instances, name: vm}  # other threads are reading the old one
        return vm


class _Bootstrapper(HttpServer):
    """Only with this service does a VM get the script extension."""

    def __init__(self):
        super().__init__(None)

    async def handle(self, request: web.Request) -> web.Response:
        return web.json_response({"customData": base64.b64encode(b"#cloud-config").decode(), "cse": "true"})


def _sku(name: str) -> dict:
    size = name.removeprefix("Standard_")
    able = {"vCPUs": "2", "MemoryGB": "8", "CpuArchitectureType": "x64", "HyperVGenerations": "V1,V2"}
    return {
        "resourceType": "virtualMachines",
        "name": name,
        "size": size,
        "family": f"standard{size.replace('2', '').replace('_', '')}Family",
        "locations": [LOCATION],
        "locationInfo": [{"location": LOCATION, "zones": ["1"]}],
        "capabilities": [{"name": key, "value": value} for key, value in able.items()],
    }


def _not_found(name: str) -> web.Response:
    return web.json_response({"error": {"code": "ResourceNotFound", "message": f"{name} was not found."}}, status=404)
