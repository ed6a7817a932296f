"""Everything that outlives one test. Outside pytest: `with Services() as services, Lab(services) as lab`."""

import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Self

from . import crds, identity
from .arm import Arm
from .certs import Certs
from .clock import wait_until
from .control_plane import ControlPlane
from .crd_installer import CrdInstaller
from .dialects import ArmDialect, AwsDialect, KubeDialect
from .ec2 import Ec2
from .forks import Forker
from .proxy import Proxy


class Services:
    def __init__(self, *, saves_cpu: bool = False, more_hosts=(), api_flags: dict | None = None):
        with ExitStack() as stack:

            def started(service):
                return stack.enter_context(closing(service))

            self.directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="healer-lab-")))
            self.certs = Certs(self.directory, ("localhost", "127.0.0.1", *more_hosts))
            tls, trust = self.certs.server_context(), self.certs.client_context()
            self.forker = started(Forker({"SSL_CERT_FILE": str(self.certs.ca), "LANG": "C.UTF-8"}))
            self.plane = started(ControlPlane(self.directory, self.certs, saves_cpu=saves_cpu, api_flags=api_flags))
            self.ec2 = started(Ec2())
            self.arm = started(Arm(tls))
            self.kube_proxy = started(Proxy(self.plane.url, KubeDialect(), tls, trust))
            self.ec2_proxy = started(Proxy(self.ec2.url, AwsDialect()))
            self.arm_proxy = started(Proxy(self.arm.url, ArmDialect(), tls, trust))
            self.proxies = (self.kube_proxy, self.ec2_proxy, self.arm_proxy)
            self.crds = CrdInstaller(self.plane.kube)
            self.token = identity.install(self.plane)
            self.plane.mark_clean()
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception) -> None:
        self._stack.close()

    def reset(self) -> None:
        for service in (*self.proxies, self.ec2, self.arm):
            service.reset()
        self.plane.stop_controllers()
        self.plane.start_api_server()  # a test may have left it stopped
        self.plane.wipe()
        self.crds.install(crds.release(crds.DEFAULT))
        # The authorizer learns of restored rights through a watch.
        wait_until(lambda: self.plane.kube.send("GET", "/api/v1/nodes?limit=1", token=self.token).status == 200)
