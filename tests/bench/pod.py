"""Starts programs as in healer's pod: with its service account, straight at the API server, and no proxy between."""

import os
import shutil
from collections.abc import Sequence
from urllib.parse import urlsplit

from tests.lab import ec2, identity
from tests.lab.command import HEALER
from tests.lab.world import Lab

from .measure import Ended, Metered


class Pod:
    def __init__(self, lab: Lab, endpoint: dict[str, str]):
        self._directory = lab.directory
        account = lab.directory / "service-account"
        account.mkdir()
        (account / "token").write_text(lab.services.token)
        (account / "ca.crt").write_bytes(lab.services.certs.ca.read_bytes())
        (account / "namespace").write_text(identity.NAMESPACE)
        # An earlier release has other roles, and cannot read this one's state.
        shutil.copytree(account, apart := lab.directory / "earlier-account")
        (apart / "token").write_text(lab.plane.tokens["admin"])
        (apart / "namespace").write_text("default")
        self.as_earlier = {"HEALER_SERVICE_ACCOUNT_DIR": str(apart)}
        server = urlsplit(lab.plane.url)
        self.api_port = server.port
        self.env = lab.environment(
            {
                "KUBECONFIG": None,
                "KUBERNETES_SERVICE_HOST": server.hostname,
                "KUBERNETES_SERVICE_PORT": server.port,
                "HEALER_SERVICE_ACCOUNT_DIR": account,
                **endpoint,
                "AWS_REGION": ec2.REGION,
            }
        )

    def start(self, command: Sequence, **env: str) -> Metered:
        is_earlier = command[0] == os.environ.get("EARLIER_HEALER")
        return Metered(command, self.env | env | (self.as_earlier if is_earlier else {}), self._directory)

    def run(self, command: Sequence, timeout: float = 300) -> Ended:
        with self.start(command) as running:
            return running.wait(timeout)

    def healer(self, *arguments: str, timeout: float = 300) -> Ended:
        return self.run([HEALER, *arguments, "-o", "json"], timeout)
