"""Gives healer a clean environment that leads to the lab's proxies and nowhere else."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from . import arm, ec2
from .command import HEALER, Process, Result
from .control_plane import kubeconfig
from .services import Services


class Runner:
    def __init__(self, services: Services, directory: Path):
        self.services, self.directory = services, directory
        self.home, self.cwd = directory / "home", directory / "cwd"
        self.home.mkdir()
        self.cwd.mkdir()
        (self.home / "azure-token").write_text(arm.SECRET)
        self._processes: list[Process] = []

    def healer(self, *args, timeout: float = 120, **options) -> Result:
        """Takes the options of `start`."""
        return self.start(*args, **options).wait(timeout)

    def report(self, *args, **options) -> Result:
        return self.healer("report", "-o", "json", *args, **options)

    def run(self, *args, **options) -> Result:
        return self.healer("run", "--once", "-o", "json", *args, **options)

    def start(self, *args, policy=None, env=None, input=None, token=None, program=HEALER) -> Process:
        """`policy` is a dict or YAML text. In `env`, None unsets."""
        own = Path(tempfile.mkdtemp(dir=self.directory))
        if policy is not None:
            file = own / "policy.yaml"
            if isinstance(policy, dict):
                file.write_text(json.dumps({"version": 1} | policy))
            else:
                file.write_text(policy)
            args = (*args, "--policy", file)
        # These are read while a process starts.
        is_plain = program == HEALER and not any(name.startswith(("SSL_", "PYTHON", "OTEL_")) for name in env or ())
        popen = self.services.forker.popen if is_plain else subprocess.Popen
        process = Process([program, *args], self.environment(env, token), self.cwd, own, input, popen)
        self._processes.append(process)
        return process

    def kill_processes(self) -> None:
        for process in self._processes:
            process.kill()

    def kubeconfig(self, token: str | None = None) -> Path:
        """A new file that leads through the proxy."""
        services, file = self.services, Path(tempfile.mkdtemp(dir=self.directory)) / "kubeconfig"
        file.write_text(json.dumps(kubeconfig(services.kube_proxy.url, services.certs.ca, token or services.token)))
        return file

    def environment(self, changes: dict | None = None, token: str | None = None) -> dict[str, str]:
        services = self.services
        env = {
            "PATH": os.pathsep.join([str(HEALER.parent), "/usr/bin", "/bin"]),
            "HOME": self.home,
            "LANG": "C.UTF-8",
            "KUBECONFIG": self.kubeconfig(token),
            "SSL_CERT_FILE": services.certs.ca,
            **ec2.credentials(),
            "AWS_ENDPOINT_URL": services.ec2_proxy.url,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AZURE_TOKEN_CREDENTIALS": "WorkloadIdentityCredential",
            "AZURE_CLIENT_ID": arm.CLIENT_ID,
            "AZURE_TENANT_ID": arm.TENANT,
            "AZURE_FEDERATED_TOKEN_FILE": self.home / "azure-token",
            "AZURE_AUTHORITY_HOST": services.arm_proxy.url,
            # Should a test end up in the default credential chain, its metadata probe stays on loopback.
            "AZURE_POD_IDENTITY_AUTHORITY_HOST": services.arm_proxy.url,
            "HEALER_AZURE_ENDPOINT": services.arm_proxy.url,
        }
        return {name: str(value) for name, value in (env | (changes or {})).items() if value is not None}

    # The rest return changes to pass as `env`.

    def aws_account(self, account: str = ec2.OTHER_ACCOUNT) -> dict:
        return ec2.credentials(account)

    def aws_profiles(self, **accounts: str) -> dict:
        """Writes a profile for each name=account, and drops the keys that would win over AWS_PROFILE."""
        lines = []
        for profile, account in accounts.items():
            lines += [f"[{profile}]", *(f"{key.lower()} = {value}" for key, value in ec2.credentials(account).items())]
        (self.home / ".aws").mkdir(exist_ok=True)
        (self.home / ".aws" / "credentials").write_text("\n".join(lines) + "\n")
        return dict.fromkeys(ec2.credentials())

    def azure_client_secret(self, secret: str = arm.SECRET) -> dict:
        return {
            "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
            "AZURE_FEDERATED_TOKEN_FILE": None,
            "AZURE_CLIENT_SECRET": secret,
        }

    def azure_managed_identity(self) -> dict:
        return {
            "AZURE_TOKEN_CREDENTIALS": "ManagedIdentityCredential",
            "AZURE_FEDERATED_TOKEN_FILE": None,
            "IDENTITY_ENDPOINT": f"{self.services.arm_proxy.url}/msi/token",
            "IDENTITY_HEADER": arm.SECRET,
        }
