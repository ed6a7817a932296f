"""Logging in to the API server, from the pod or from a kubeconfig."""

import asyncio
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config.incluster_config import InClusterConfigLoader
from kubernetes_asyncio.config.kube_config import ConfigNode, KubeConfigLoader, KubeConfigMerger

from healer.errors import InputError, ServiceError
from healer.model.text import decode, shorten, suggest

_EXEC_TIMEOUT = 60


class NoKubeconfigError(InputError):
    pass


@dataclass(frozen=True)
class Login:
    kubeconfig: str | None  # None inside a pod
    service_account: Path
    context: str | None = None
    aws_profile: str | None = None  # as the context's exec plugin names them
    azure_tenant: str | None = None

    @property
    def in_pod(self) -> bool:
        return self.kubeconfig is None

    def pod_namespace(self) -> str | None:
        file = self.service_account / "namespace"
        return file.read_text().strip() if self.in_pod and file.is_file() else None


def find_login(kubeconfig: str | None, context: str | None, service_account: Path) -> Login:
    named = kubeconfig or os.environ.get("KUBECONFIG")
    if not named and not context and os.environ.get("KUBERNETES_SERVICE_HOST") and (service_account / "token").exists():
        return Login(None, service_account)
    paths = _paths(kubeconfig)
    config = _merged(paths).value
    contexts = {item["name"]: item["context"].value for item in config["contexts"] if item.safe_get("context")}
    context = context or config.get("current-context")
    if not context:
        raise InputError(f"{paths} has no current context. Choose one with --context.")
    if context not in contexts:
        raise InputError(f"{paths} has no context named {context!r}.{suggest(context, contexts)}")
    user: dict[str, Any] = next(
        (item.value for item in config["users"] if item["name"] == contexts[context].get("user")), {}
    )
    plugin = (user.get("user") or {}).get("exec") or {}
    return Login(
        paths,
        service_account,
        context,
        aws_profile=_plugin_setting(plugin, "--profile", "AWS_PROFILE"),
        azure_tenant=_plugin_setting(plugin, "--tenant-id", "AZURE_TENANT_ID"),
    )


def all_contexts(kubeconfig: str | None) -> list[str]:
    return [str(item["name"]) for item in _merged(_paths(kubeconfig)).value["contexts"]]


def _paths(kubeconfig: str | None) -> str:
    return kubeconfig or os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")


class _Merger(KubeConfigMerger):
    """Reads files as kubectl does: in any encoding, skipping empty ones, the first current-context winning."""

    def load_config(self, path: str) -> None:
        config = yaml.safe_load(decode(Path(path).read_bytes()))
        if config is None:
            return
        if self.config_merged is None:
            self.config_merged = ConfigNode(path, {"clusters": [], "contexts": [], "users": []}, path)
        for section in ("clusters", "contexts", "users"):
            self._merge(section, config.get(section) or [], path)
        if config.get("current-context"):
            self.config_merged.value.setdefault("current-context", config["current-context"])


def _merged(paths: str) -> Any:
    try:
        config = _Merger(paths).config
    except yaml.MarkedYAMLError as error:  # its text would quote the file, which holds credentials
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{paths}:{line}: the kubeconfig is not valid YAML") from None
    except OSError as error:
        raise InputError(f"Cannot read the kubeconfig {error.filename}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError, TypeError, KeyError, AttributeError):
        raise InputError(f"{paths} is not a kubeconfig") from None
    if config is None:
        raise NoKubeconfigError(
            f"No kubeconfig was found at {paths}. Pass --kubeconfig or set KUBECONFIG. `healer demo` needs no cluster."
        )
    return config


def _plugin_setting(plugin: dict[str, Any], flag: str, variable: str) -> str | None:
    words = [part for word in plugin.get("args") or [] for part in str(word).split("=", 1)]
    if flag in words[:-1]:
        return words[words.index(flag) + 1]
    return next((str(item.get("value")) for item in plugin.get("env") or [] if item.get("name") == variable), None)


class Credentials:
    """Loaded again and again, because tokens rotate and the library fetches an exec plugin's only once."""

    def __init__(self, login: Login) -> None:
        self._login = login
        self._loader: KubeConfigLoader | None = None

    async def load(self, *, rejected: bool = False) -> Configuration:
        configuration = Configuration()
        # As kubectl. Python 3.13's strict mode rejects the certificate authorities of older EKS and AKS clusters.
        configuration.disable_strict_ssl_verification = True
        try:
            if self._login.kubeconfig is None:
                folder = self._login.service_account
                InClusterConfigLoader(str(folder / "token"), str(folder / "ca.crt"), False).load_and_set(configuration)
                return configuration
            if rejected or self._loader is None:  # a loader keeps an exec plugin's token until it expires
                config = _merged(self._login.kubeconfig)
                self._loader = KubeConfigLoader(config, self._login.context, config_base_path=None)
            async with asyncio.timeout(_EXEC_TIMEOUT):
                await self._loader.load_and_set(configuration)
        except TimeoutError:
            raise ServiceError(f"The kubeconfig's exec plugin gave no token within {_EXEC_TIMEOUT} s") from None
        except Exception as error:
            # The library names an entry by printing all of it, secrets included.
            cause = shorten(re.sub(r"/?\{'.*", "", str(error), flags=re.DOTALL))
            raise ServiceError(
                f"Cannot log in to the cluster: {cause}. Check that `kubectl get nodes` works."
            ) from None
        return configuration
