"""A real etcd, kube-apiserver and kube-controller-manager on loopback."""

import json
import secrets
import subprocess
from collections.abc import Callable
from pathlib import Path

import urllib3

from .background import Child, free_port
from .binaries import binary
from .certs import Certs
from .clock import wait_until
from .etcd import Etcd
from .kube import Kube

CONTROLLERS = {
    "attach-detach": "persistentvolume-attach-detach-controller",
    "binder": "persistentvolume-binder-controller",
    "pod-gc": "pod-garbage-collector-controller",
    "gc": "garbage-collector-controller",
}
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "None", "userGroups": ["system:masters", "system:unauthenticated"]}, {"level": "Metadata"}],
}
# What the API server keeps for itself, or creates some time after it is ready. A wipe leaves these keys alone.
HOUSEKEEPING = tuple(
    f"/registry/{prefix}"
    for prefix in (
        "apiextensions.k8s.io/",
        "apiregistration.k8s.io/",
        "configmaps/kube-system/extension-apiserver-authentication",
        "configmaps/kube-system/kube-apiserver-",
        "flowschemas/",
        "ipaddresses/10.96.0.1",
        "leases/kube-system/apiserver-",
        "masterleases/",
        "peerserverleases/",
        "prioritylevelconfigurations/",
        "ranges/",
        "servicecidrs/",
        "services/specs/default/kubernetes",
    )
)
NAMESPACES = {"default", "kube-system", "kube-public", "kube-node-lease"}


def kubeconfig(server: str, ca: Path, token: str, name: str = "lab") -> dict:
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "clusters": [{"name": name, "cluster": {"server": server, "certificate-authority": str(ca)}}],
        "users": [{"name": name, "user": {"token": token}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    }


class ControlPlane:
    def __init__(self, directory: Path, certs: Certs, *, saves_cpu: bool = False, api_flags: dict | None = None):
        """Benchmarks want the servers as they run in a cluster. Tests trade memory for less collecting of garbage."""
        self.directory, self.certs = directory, certs
        self._api_flags = api_flags or {}
        self._env = {"GOGC": "300"} if saves_cpu else {}
        self.tokens = {user: secrets.token_hex(16) for user in ("admin", "nobody")}
        self.audit_log = directory / "audit.log"
        self.admin_kubeconfig = directory / "admin.kubeconfig"
        self._children: dict[str, Child] = {}
        self._controllers: set[str] = set()
        groups = {"admin": ",system:masters"}
        lines = [f"{token},{user},{user}{groups.get(user, '')}\n" for user, token in self.tokens.items()]
        (directory / "tokens.csv").write_text("".join(lines))
        (directory / "audit-policy.json").write_text(json.dumps(AUDIT_POLICY))
        for attempts_left in (2, 1, 0):  # another process may take a port between our probe and the server's bind
            try:
                self._start()
                break
            except BaseException as error:
                self.close()
                if not attempts_left or "address already in use" not in str(error):
                    raise

    def close(self) -> None:
        for name in reversed(list(self._children)):
            self._stop(name)
        self.kube.close()
        self.etcd.close()

    def stop_api_server(self) -> None:
        self._stop("kube-apiserver")

    def start_api_server(self) -> None:
        if "kube-apiserver" in self._children:
            return
        flags = {
            "etcd-servers": self._etcd_url,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self._port,
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": "10.96.0.0/16",
            "tls-cert-file": self.certs.cert,
            "tls-private-key-file": self.certs.key,
            "token-auth-file": self.directory / "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": self.url,
            "service-account-key-file": self.certs.key,
            "service-account-signing-key-file": self.certs.key,
            "disable-admission-plugins": "ServiceAccount",  # no controller makes the default accounts
            "audit-policy-file": self.directory / "audit-policy.json",
            "audit-log-path": self.audit_log,
            "audit-log-maxsize": 10_000,
            "profiling": "false",
        }
        self._launch("kube-apiserver", flags | self._api_flags, lambda: self.kube.send("GET", "/readyz").status == 200)

    def restart_api_server(self) -> None:
        self.stop_api_server()
        self.start_api_server()

    def start_controllers(self, *names: str) -> None:
        """Adds to those that run. A name is a key of CONTROLLERS, or Kubernetes' own less its "-controller"."""
        wanted = self._controllers | {
            CONTROLLERS.get(name, name.removesuffix("-controller") + "-controller") for name in names
        }
        if wanted == self._controllers:
            return
        self.stop_controllers()
        flags = {
            "kubeconfig": self.admin_kubeconfig,
            "controllers": ",".join(sorted(wanted)),
            "leader-elect": "false",
            "secure-port": 0,
            "kube-api-qps": 200,
            "kube-api-burst": 400,
            "flex-volume-plugin-dir": self.directory / "flex-volumes",
            "node-monitor-grace-period": "15s",  # three of the lab's heartbeats
            "node-monitor-period": "1s",
            "v": 1,
        }
        name = "kube-controller-manager"
        self._launch(name, flags, lambda: self._log(name).count('"Started controller"') >= len(wanted))
        self._controllers = wanted

    def start_scheduler(self) -> None:
        flags = {"kubeconfig": self.admin_kubeconfig, "leader-elect": "false", "secure-port": 0}
        self._launch("kube-scheduler", flags, lambda: True)

    def start_scheduler_and_every_controller(self) -> None:
        """With Kubernetes' own timings."""
        self.start_scheduler()
        flags = {"kubeconfig": self.admin_kubeconfig, "leader-elect": "false", "secure-port": 0}
        flags |= {"flex-volume-plugin-dir": self.directory, "root-ca-file": self.certs.ca}
        self._launch("kube-controller-manager", flags, lambda: True)

    def stop_controllers(self) -> None:
        self._stop("kube-scheduler")
        self._stop("kube-controller-manager")
        self._controllers = set()

    def mark_clean(self) -> None:
        """Makes the present content the one that `wipe` goes back to."""
        self._clean_values = self.etcd.values("/registry/")
        self._clean_revisions = self._revisions()

    def wipe(self) -> None:
        """Removes every object made since `mark_clean`, finalizers or not, and undoes edits. CRDs stay."""
        now = self._revisions()
        self.etcd.delete(now.keys() - self._clean_revisions.keys())
        edited = [key for key, revision in self._clean_revisions.items() if now.get(key) != revision]
        self._clean_revisions |= self.etcd.put({key: self._clean_values[key] for key in edited})

    def _revisions(self) -> dict[str, int]:
        everything = self.etcd.revisions("/registry/")
        return {key: revision for key, revision in everything.items() if not key.startswith(HOUSEKEEPING)}

    def _start(self) -> None:
        self._port = self._api_flags.get("secure-port") or free_port()
        self.url = f"https://127.0.0.1:{self._port}"
        self._etcd_url, peer_url = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        self.etcd = Etcd(self._etcd_url)
        self.kube = Kube(self.url, self.tokens["admin"], self.certs.ca, self.etcd)
        self.admin_kubeconfig.write_text(json.dumps(kubeconfig(self.url, self.certs.ca, self.tokens["admin"])))
        flags = {
            "data-dir": self.directory / f"etcd-{self._port}",
            "listen-client-urls": self._etcd_url,
            "advertise-client-urls": self._etcd_url,
            "listen-peer-urls": peer_url,
            "initial-advertise-peer-urls": peer_url,
            "initial-cluster": f"default={peer_url}",
            "unsafe-no-fsync": "true",
            "max-request-bytes": 32 << 20,
            "quota-backend-bytes": 8 << 30,
        }
        self._launch("etcd", flags, lambda: self.etcd.revision("/") is None)
        self.start_api_server()
        wait_until(lambda: {item["metadata"]["name"] for item in self.kube.list("Namespace")} >= NAMESPACES)
        self.mark_clean()

    def _launch(self, name: str, flags: dict, ready: Callable[[], bool]) -> None:
        command = [binary(name), *(f"--{flag}={value}" for flag, value in flags.items())]
        with (self.directory / f"{name}.log").open("w") as log:
            # An environment of its own keeps proxies and ETCD_* settings of the host away.
            child = Child(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self._env)
        self._children[name] = child

        def started() -> bool:
            if not child.running():
                raise RuntimeError("it exited")
            try:
                return ready()
            except (urllib3.exceptions.HTTPError, RuntimeError):
                return False

        try:
            wait_until(started, 120, "it to be ready")
        except (RuntimeError, TimeoutError) as error:
            self._stop(name)
            raise RuntimeError(f"{name} did not start: {error}\n{self._log(name)[-4000:]}") from None

    def _log(self, name: str) -> str:
        return (self.directory / f"{name}.log").read_text(errors="replace")

    def _stop(self, name: str) -> None:
        if child := self._children.pop(name, None):
            child.stop()
