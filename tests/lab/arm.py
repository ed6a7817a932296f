"""A stand-in for the few routes of Azure Resource Manager and Entra ID that healer uses."""

import re
import ssl
import time
import uuid
from dataclasses import dataclass, field

from aiohttp import web

from .background import HttpServer
from .clock import Age, ago

SUBSCRIPTION = "11111111-2222-3333-4444-555555555555"
TENANT = "aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee"
CLIENT_ID = "99999999-8888-7777-6666-555555555555"
GROUP = "mc_prod_prod_eastus"
LOCATION = "eastus"
SECRET = "lab-secret"  # the client secret, the federated token and the managed identity's header
ACCESS_TOKEN = "lab-access-token"

ROUTE = re.compile(
    r"/subscriptions/(?P<subscription>[^/]+)(/resourcegroups/(?P<group>[^/]+))?/providers/microsoft\.compute/"
    r"(virtualmachinescalesets/(?P<scale_set>[^/]+)/)?(?P<collection>virtualmachines|virtualmachinescalesets)"
    r"(/(?P<name>[^/]+)((?P<view>/instanceview)|(?P<restart>/restart))?)?"
)


@dataclass
class Vm:
    name: str  # for a member of a scale set, its number
    subscription: str
    group: str
    scale_set: str | None
    created: str
    zone: str | None
    tags: dict[str, str] = field(default_factory=dict)
    power: str | None = "running"  # None: the instance view has no power state
    provisioning: str = "Succeeded"
    operated: str | None = None  # when it was last started, deallocated or changed
    data_disks: int = 0
    hidden: bool = False
    slow_to_die: bool = False
    uid: str = field(default_factory=lambda: str(uuid.uuid4()))

    def id(self, group: str | None = None) -> str:
        parent = f"virtualMachineScaleSets/{self.scale_set}/" if self.scale_set else ""
        return f"{_compute(self.subscription, group or self.group)}/{parent}virtualMachines/{self.name}"

    def view(self) -> dict:
        codes = [f"ProvisioningState/{self.provisioning.lower()}", self.power and f"PowerState/{self.power}"]
        statuses = [{"code": code, "level": "Info"} for code in codes if code]
        statuses[0]["time"] = self.operated or self.created
        return {"statuses": statuses}

    def render(self, with_view: bool) -> dict:
        name = f"{self.scale_set}_{self.name}" if self.scale_set else self.name
        properties = {"vmId": self.uid, "provisioningState": self.provisioning, "timeCreated": self.created}
        properties["storageProfile"] = {"dataDisks": [{"lun": lun} for lun in range(self.data_disks)]}
        properties["osProfile"] = {"computerName": f"{self.scale_set}{self.name:0>6}" if self.scale_set else name}
        return {
            "id": self.id(self.group.upper()),  # ARM keeps no promise about letter case
            "name": name,
            "type": f"Microsoft.Compute/{'virtualMachineScaleSets/' if self.scale_set else ''}virtualMachines",
            "location": LOCATION,
            "tags": self.tags,
            "properties": properties | ({"instanceView": self.view()} if with_view else {}),
            **({"instanceId": self.name} if self.scale_set else {}),
            **({"zones": [self.zone]} if self.zone else {}),
        }


class Arm(HttpServer):
    """Helpers take a VM's resource ID, or its name where that is unique."""

    SUBSCRIPTION, GROUP = SUBSCRIPTION, GROUP

    def __init__(self, tls: ssl.SSLContext):
        self.reset()
        super().__init__(tls)

    def reset(self) -> None:
        self.vms: dict[str, Vm] = {}
        self.subscriptions = {SUBSCRIPTION}  # remove one, or a group or scale set, to get its own kind of 404
        self.groups = {GROUP}
        self.scale_sets: set[tuple[str, str, str]] = set()  # subscription, group, name
        self.calls: list[float] = []  # when each came
        self.flexible: set[str] = set()
        self.token_requests: list[dict] = []  # each has "kind" and "scope"
        self.page_size = 50
        self.lockdown = False  # denies deletes, as AKS does to a locked node resource group
        self.failing_deletes = False  # accepts deletes, and then fails the operation
        self._operations: dict[str, Vm | None] = {}

    def create(
        self, name, tags=None, *, age: Age = 0, group=GROUP, subscription=SUBSCRIPTION, scale_set=None, zone=None
    ):
        vm = Vm(name, subscription, group, scale_set, ago(age), zone, dict(tags or {}))
        self.subscriptions.add(subscription.lower())
        self.groups.add(group.lower())
        if scale_set:
            self.scale_sets.add((subscription.lower(), group.lower(), scale_set.lower()))
        self.vms[vm.id().lower()] = vm
        return vm.id()

    def vm(self, vm_id: str) -> Vm | None:
        by_name = (vm for vm in list(self.vms.values()) if vm.name.lower() == vm_id.lower())
        return self.vms.get(vm_id.lower()) or next(by_name, None)

    def state(self, vm_id: str) -> str | None:
        """In EC2's words, so that one test serves both clouds. `vm(id).power` has Azure's own."""
        vm = self.vm(vm_id)
        if vm is None:
            return "terminated"
        if vm.provisioning == "Deleting":
            return "shutting-down"
        return "stopped" if vm.power == "deallocated" else vm.power

    def set_state(self, vm_id: str, state: str) -> None:
        vm = self.vm(vm_id)
        if state in ("terminated", "forgotten"):
            if vm:
                del self.vms[vm.id().lower()]
        elif state == "shutting-down":
            vm.provisioning, vm.slow_to_die = "Deleting", True
        else:
            vm.power = "deallocated" if state == "stopped" else state

    def terminate(self, vm_id: str) -> None:
        self.set_state(vm_id, "terminated")

    def stop(self, vm_id: str, age: Age = 0) -> None:
        self.set_state(vm_id, "stopped")
        self.vm(vm_id).operated = ago(age)

    def backdate(self, vm_id: str, age: Age) -> None:
        """As if it was started that long ago."""
        self.vm(vm_id).operated = ago(age)

    def terminate_slowly(self, vm_id: str) -> None:
        """A delete will only take it as far as Deleting."""
        self.vm(vm_id).slow_to_die = True

    def hide(self, vm_id: str) -> None:
        self.vm(vm_id).hidden = True

    def add_flexible_scale_set(self, name: str) -> None:
        """Its members are ordinary VMs, and ARM refuses to list them with their instance view."""
        self.scale_sets.add((SUBSCRIPTION, GROUP, name))
        self.flexible.add(name)

    def remove_scale_set(self, name: str) -> None:
        self.scale_sets = {entry for entry in self.scale_sets if entry[2] != name.lower()}
        self.vms = {key: vm for key, vm in self.vms.items() if vm.scale_set != name}

    async def handle(self, request: web.Request) -> web.Response:
        path = request.path.lower().rstrip("/")
        self.calls.append(time.monotonic())
        if path.endswith("/token"):
            return await self._token(request)
        if request.headers.get("Authorization") != f"Bearer {ACCESS_TOKEN}":
            return _error(401, "InvalidAuthenticationToken", "The access token is invalid.")
        if "api-version" not in request.query:
            return _error(400, "MissingApiVersionParameter", "The api-version query parameter is required.")
        if path.startswith("/operations/"):
            return self._operation(path.rpartition("/")[2])
        route = ROUTE.fullmatch(path)
        if not route or request.method not in (["POST"] if route["restart"] else ["GET", "DELETE"]):
            return _error(400, "InvalidResourceType", f"The lab does not serve {request.method} {request.path}.")
        subscription, group, scale_set, name = route.group("subscription", "group", "scale_set", "name")
        if subscription not in self.subscriptions:
            return _error(404, "SubscriptionNotFound", f"The subscription '{subscription}' could not be found.")
        if group and group not in self.groups:
            return _error(404, "ResourceGroupNotFound", f"Resource group '{group}' could not be found.")
        if scale_set and (subscription, group, scale_set) not in self.scale_sets:
            return _error(404, "ParentResourceNotFound", f"Parent resource '{scale_set}' not found.")
        if route["collection"] == "virtualmachinescalesets":
            return self._scale_sets(request, subscription, group, name)
        if scale_set in self.flexible:
            return _error(400, "BadRequest", "The operation is not allowed on a flexible scale set.")
        if not name:
            return self._list(request, subscription, group, scale_set)
        vm = self.vms.get(path.removesuffix("/instanceview").removesuffix("/restart"))
        if request.method == "DELETE":
            return self._delete(request, vm)
        if vm is None and scale_set:
            return _error(404, "NotFound", "The entity was not found in this Azure location.")
        if vm is None:
            return _not_found(f"virtualMachines/{name}", group)
        if route["restart"]:
            vm.operated = ago()
            return web.Response(status=202)
        return web.json_response(vm.view() if route["view"] else vm.render("$expand" in request.query))

    async def _token(self, request: web.Request) -> web.Response:
        if request.method == "GET":
            kind, scope, proof = "managed", request.query.get("resource"), request.headers.get("X-IDENTITY-HEADER")
        else:
            form = await request.post()
            kind = "workload" if "client_assertion" in form else "secret"
            scope, proof = form.get("scope"), form.get("client_assertion") or form.get("client_secret")
        self.token_requests.append({"kind": kind, "scope": scope})
        if proof != SECRET:
            return web.json_response({"error": "invalid_client", "error_description": "Wrong credential."}, status=401)
        token = {"access_token": ACCESS_TOKEN, "token_type": "Bearer"}
        if kind == "managed":
            return web.json_response(token | {"expires_on": str(int(time.time()) + 3600), "resource": scope})
        return web.json_response(token | {"expires_in": 3600})

    def _scale_sets(self, request: web.Request, subscription: str, group: str | None, name: str | None):
        found = [
            {"id": f"{_compute(s, g.upper())}/virtualMachineScaleSets/{n}", "name": n, "location": LOCATION}
            | {
                "properties": {
                    "orchestrationMode": "Flexible" if n in self.flexible else "Uniform",
                    "provisioningState": "Succeeded",
                }
            }
            for s, g, n in sorted(self.scale_sets)
            if s == subscription and group in (None, g) and name in (None, n)
        ]
        if not name:
            return self._page(request, found)
        return web.json_response(found[0]) if found else _not_found(f"virtualMachineScaleSets/{name}", group)

    def _list(self, request: web.Request, subscription: str, group: str | None, scale_set: str | None):
        expand, status_only = "$expand" in request.query, not group and request.query.get("statusOnly") == "true"
        if expand and not scale_set and "$filter" not in request.query:
            return _error(400, "BadRequest", "Expand Instance View is only supported with a scale set filter.")
        found = [
            vm
            for vm in list(self.vms.values())
            if (vm.subscription.lower(), (vm.scale_set or "").lower()) == (subscription, scale_set or "")
            and group in (None, vm.group.lower())
            and not vm.hidden
        ]

        def render(vm: Vm) -> dict:
            return {
                key: value
                for key, value in vm.render(expand or status_only).items()
                if key != "tags" or not status_only
            }

        return self._page(request, found, render)

    def _page(self, request: web.Request, items: list, render=dict) -> web.Response:
        start = int(request.query.get("$skiptoken", 0))
        end = start + self.page_size
        # request.url holds the host that the client asked for, so the link leads back through the proxy.
        more = {"nextLink": str(request.url.update_query({"$skiptoken": end}))} if end < len(items) else {}
        return web.json_response({"value": list(map(render, items[start:end])), **more})

    def _delete(self, request: web.Request, vm: Vm | None) -> web.Response:
        if self.lockdown:
            message = "The client has permission, but access is denied because of a deny assignment."
            return _error(403, "DenyAssignmentAuthorizationFailed", message)
        if vm is None:
            return web.Response(status=204)
        operation = str(uuid.uuid4())
        self._operations[operation] = None if self.failing_deletes else vm
        if not self.failing_deletes:
            self.set_state(vm.id(), "shutting-down" if vm.slow_to_die else "terminated")
        link = f"https://{request.host}/operations/{operation}?api-version={request.query['api-version']}"
        return web.Response(status=202, headers={"Azure-AsyncOperation": link, "Retry-After": "1"})

    def _operation(self, operation: str) -> web.Response:
        vm = self._operations.get(operation)
        if vm is None:
            error = {"code": "InternalExecutionError", "message": "An internal execution error occurred."}
            return web.json_response({"status": "Failed", "error": error})
        if self.vm(vm.id()):
            return web.json_response({"status": "InProgress"}, headers={"Retry-After": "1"})
        return web.json_response({"status": "Succeeded"})


def _compute(subscription: str, group: str) -> str:
    return f"/subscriptions/{subscription}/resourceGroups/{group}/providers/Microsoft.Compute"


def _error(status: int, code: str, message: str) -> web.Response:
    return web.json_response({"error": {"code": code, "message": message}}, status=status)


def _not_found(resource: str, group: str | None) -> web.Response:
    message = f"The Resource 'Microsoft.Compute/{resource}' under resource group '{group}' was not found."
    return _error(404, "ResourceNotFound", message)
