"""moto's EC2 and STS, served from a thread so that tests can reach the instances behind them."""

import itertools
import os
import re
import threading

from moto.ec2.exceptions import InvalidInstanceIdError
from moto.ec2.models import ec2_backends, instances
from moto.ec2.utils import random_reservation_id
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import WSGIRequestHandler, make_server

from .clock import Age, moment

ACCOUNT = "123456789012"
OTHER_ACCOUNT = "210987654321"
REGION = "us-east-1"
STATE_CODES = {"pending": 0, "running": 16, "shutting-down": 32, "terminated": 48, "stopping": 64, "stopped": 80}


def credentials(account: str = ACCOUNT) -> dict[str, str]:
    """The environment that signs in to an account. Any twelve digits will do."""
    return {"AWS_ACCESS_KEY_ID": f"LAB{account}", "AWS_SECRET_ACCESS_KEY": "lab"}


def region_of(zone: str) -> str:
    return re.match(r"[a-z]+(-[a-z]+)+-\d+", zone)[0]


class Instance(instances.Instance):
    hidden = False
    slow_to_die = False
    dns_name: str | None = None

    @property
    def private_dns_name(self) -> str:
        return self.dns_name or super().private_dns_name

    def set_state(self, name: str) -> None:
        self._state = instances.InstanceState(name, STATE_CODES[name])

    def terminate(self) -> instances.InstanceState:
        previous = self._state
        self.set_state("shutting-down" if self.slow_to_die and previous.name != "terminated" else "terminated")
        return previous


class QuietHandler(WSGIRequestHandler):
    def log(self, *args) -> None:
        pass


class Ec2:
    ACCOUNT, OTHER_ACCOUNT = ACCOUNT, OTHER_ACCOUNT
    credentials = staticmethod(credentials)

    def __init__(self):
        os.environ["MOTO_EC2_LOAD_DEFAULT_AMIS"] = "false"  # they take seconds to load, for each region
        self._instances: dict[str, Instance] = {}
        self._backends = {}
        self._addresses = itertools.count(1)
        self._lock = threading.RLock()  # moto's backends are not safe across threads
        self._moto = DomainDispatcherApplication(create_backend_app)
        self._server = make_server("127.0.0.1", 0, self._serve, threaded=True, request_handler=QuietHandler)
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True)
        self._thread.start()
        self.url = f"http://127.0.0.1:{self._server.port}"

    def close(self) -> None:
        self._server.shutdown()
        self._thread.join()
        self._server.server_close()
        self.reset()  # moto keeps its instances for the whole process

    def reset(self) -> None:
        with self._lock:
            for backend in self._backends.values():  # emptying a backend is much faster than making another
                for store in (backend.reservations, backend.enis, backend.tags):
                    store.clear()
            self._instances.clear()

    def launch(self, region=None, zone=None, tags=None, *, age: Age = 0, account=ACCOUNT, dns_name=None) -> str:
        region = region or (region_of(zone) if zone else REGION)
        with self._lock:
            backend, number = self._backend(account, region), next(self._addresses)
            instance = Instance(
                backend,
                "ami-0123456789abcdef0",
                None,
                [],
                instance_type="m5.large",
                region_name=region,
                placement=next(iter(backend.get_default_subnets())),
                private_ip=f"10.0.{number // 250 % 250}.{number % 250 + 1}",
            )
            instance.placement.zone = zone or f"{region}a"  # set afterwards, since moto has no Local Zones
            instance.launch_time = moment(age).replace(tzinfo=None)
            instance.dns_name = dns_name
            instance.add_tags(tags or {})
            reservation = instances.Reservation(random_reservation_id(), account)
            reservation.instances.append(instance)
            backend.reservations[reservation.id] = reservation
            self._instances[instance.id] = instance
        return instance.id

    def state(self, instance_id: str) -> str:
        instance = self._instances.get(instance_id)
        return instance.state if instance else "forgotten"

    def set_state(self, instance_id: str, state: str) -> None:
        if state == "forgotten":
            self.forget(instance_id)
        else:
            self._instances[instance_id].set_state(state)
            self._instances[instance_id].slow_to_die |= state == "shutting-down"

    def terminate(self, instance_id: str) -> None:
        self.set_state(instance_id, "terminated")

    def die(self, instance_id: str, code: str) -> None:
        """EC2 itself ends it, and says why."""
        self.terminate(instance_id)
        self._instances[instance_id].state_reason = instances.StateReason(f"{code}: it cannot start", code)

    def stop(self, instance_id: str, age: Age = 0) -> None:
        self.set_state(instance_id, "stopped")
        self._instances[instance_id]._reason = f"User initiated ({moment(age):%Y-%m-%d %H:%M:%S} GMT)"

    def hold_shutting_down(self, instance_id: str) -> None:
        """It is shutting down from now on, whatever the API is asked, until `terminate`."""
        self.set_state(instance_id, "shutting-down")

    def terminate_slowly(self, instance_id: str) -> None:
        """It runs on, but TerminateInstances will only take it as far as shutting-down."""
        self._instances[instance_id].slow_to_die = True

    def protect(self, instance_id: str) -> None:
        self._instances[instance_id].disable_api_termination = True

    def forget(self, instance_id: str) -> None:
        """EC2 no longer knows the ID, as happens an hour after termination."""
        with self._lock:
            instance = self._instances.pop(instance_id)
            reservations = instance.ec2_backend.reservations
            del reservations[next(key for key, value in reservations.items() if instance in value.instances)]

    def hide(self, instance_id: str) -> None:
        """Listings and filters miss it. A look-up by ID still finds it."""
        self._instances[instance_id].hidden = True

    def backdate(self, instance_id: str, age: Age) -> None:
        self._instances[instance_id].launch_time = moment(age).replace(tzinfo=None)

    def set_dns_name(self, instance_id: str, name: str) -> None:
        self._instances[instance_id].dns_name = name

    def dns_name(self, instance_id: str) -> str:
        return self._instances[instance_id].private_dns_name

    def tag(self, instance_id: str, tags: dict[str, str | None]) -> None:
        """None removes a tag."""
        with self._lock:
            store = self._instances[instance_id].ec2_backend.tags
            store[instance_id] = {key: value for key, value in (store[instance_id] | tags).items() if value is not None}

    def _serve(self, environ: dict, start_response):
        signed = re.search(r"Credential=LAB(\d{12})/\d+/([^/]+)/(\w+)/", environ.get("HTTP_AUTHORIZATION", ""))
        with self._lock:
            if signed:
                environ["HTTP_X_MOTO_ACCOUNT_ID"] = signed[1]
                if signed[3] == "ec2":
                    self._backend(signed[1], signed[2])
            return self._moto(environ, start_response)

    def _backend(self, account: str, region: str):
        if (account, region) not in self._backends:
            self._backends[account, region] = _lifelike(ec2_backends[account][region])
        return self._backends[account, region]


def _lifelike(backend):
    """Makes listings miss hidden instances, and a failed look-up name every unknown ID where moto names one."""
    moto = type(backend)

    def listing(filters=None):
        return [found for found in moto.describe_instances(backend, filters) if not found.instances[0].hidden]

    def look_up(instance_ids, filters=None):
        known = {instance.id for found in backend.reservations.values() for instance in found.instances}
        wanted = list(dict.fromkeys(instance_ids))
        if unknown := [instance_id for instance_id in wanted if instance_id not in known]:
            raise InvalidInstanceIdError(unknown)
        return moto.get_reservations_by_instance_ids(backend, wanted, filters)

    backend.describe_instances, backend.get_reservations_by_instance_ids = listing, look_up
    return backend
