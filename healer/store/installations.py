"""Where healer is installed: its chart's ConfigMaps, and the states that passes have left."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import msgspec

from healer.errors import ServiceError
from healer.files import read_at_most
from healer.kube import paths, sources
from healer.kube.api import Api
from healer.kube.leases import ACTOR, LEADER, read_lease
from healer.kube.reader import Reader
from healer.kube.wire import Json, as_json
from healer.model import names
from healer.model.crds import Crd
from healer.model.objects import NodePool
from healer.model.state import InstallSource, State
from healer.store.state import StateStore, Stored, find_states, has_run_lately, is_running

CHART_KEY = "installation.json"
POLICY_KEY = "policy.yaml"


class ChartSettings(msgspec.Struct, frozen=True, rename="camel"):
    """What the chart writes beside its policy."""

    cluster_name: str | None = None
    aws_account_id: str | None = None
    dry_run: bool | None = None


@dataclass(frozen=True)
class Chart:
    policy: str
    settings: ChartSettings
    version: str | None = None  # of its healer


@dataclass(frozen=True)
class Installations:
    charts: dict[str, Chart]  # by namespace, as are the states
    states: dict[str, State]
    is_whole: bool  # whether the caller was allowed to look
    now: datetime

    @property
    def real(self) -> list[str]:
        """The namespaces of those that run in the cluster. What a laptop or an old release left gives way to them."""
        running = {namespace for namespace, state in self.states.items() if is_running(state, self.now)}
        return sorted({*self.charts, *running}) or self._at(InstallSource.POD)

    @property
    def likeliest(self) -> list[str]:
        return self.real or self._at(InstallSource.NAMED) or sorted(self.states)

    def version_in(self, namespace: str) -> str | None:
        """Return the version of the healer that is installed there: by its own word if it has run lately."""
        state = self.states.get(namespace, State())
        if state.installation and has_run_lately(state, self.now):
            return state.installation.healer_version
        return self.charts[namespace].version if namespace in self.charts else None

    def _at(self, source: InstallSource) -> list[str]:
        installed = {namespace: state.installation for namespace, state in self.states.items()}
        return sorted(namespace for namespace, each in installed.items() if each and each.source is source)


async def find_installations(api: Api, namespace: str | None) -> Installations:
    """`namespace` is searched by itself where the whole cluster may not be."""
    if api.connection.in_pod:  # its role shows it no other chart, and each refusal would litter the audit log
        return Installations({}, await _states(api), is_whole=False, now=api.now)
    label = {"labelSelector": "app.kubernetes.io/name=healer"}
    charts = await _list(api, "/api/v1/configmaps", label)
    is_whole = charts is not None
    if charts is None and namespace:
        charts = await _list(api, paths.core(namespace, "configmaps"), label)
    found = {each["metadata"]["namespace"]: chart for each in charts or () if (chart := chart_of(each))}
    return Installations(found, await _states(api), is_whole, api.now)


async def _states(api: Api) -> dict[str, State]:
    try:
        return {namespace: stored.state for namespace, stored in (await find_states(api)).items()}
    except ServiceError as error:
        if error.status != 403:  # a pass then reports it, and acts on nothing
            raise
        return {}


def chart_of(manifest: Json) -> Chart | None:
    data = manifest.get("data") or {}
    if POLICY_KEY not in data:
        return None
    settings = _decode_settings(data.get(CHART_KEY, ""))
    labels = manifest["metadata"].get("labels") or {}
    return Chart(data[POLICY_KEY], settings, labels.get("app.kubernetes.io/version"))


def mounted_settings(policy: Path | None) -> ChartSettings:
    """Read what the chart has put beside the policy in healer's own pod."""
    try:
        return _decode_settings(read_at_most(policy.with_name(CHART_KEY), 10**6) if policy else "")
    except OSError:
        return ChartSettings()


def _decode_settings(text: str | bytes) -> ChartSettings:
    try:
        return msgspec.json.decode(text, type=ChartSettings)
    except msgspec.DecodeError:
        return ChartSettings()


async def _list(api: Api, path: str, query: dict[str, str]) -> list[Json] | None:
    try:
        return (await api.list(path, as_json, None, **query)).whole()
    except ServiceError as error:
        if error.status != 403:
            raise
        return None


@dataclass(frozen=True)
class Installed:
    """What `healer status` reads of one installation."""

    stored: Stored
    claim_crd: Crd | None
    leader: Json | None
    actor: Json | None
    now: datetime
    has_chart: bool
    lacks_chart: bool
    pools: list[NodePool] | None  # None where they could not be read


async def read_installed(reader: Reader, namespace: str) -> Installed:
    return Installed(
        await StateStore(reader.api, namespace).load_own(),
        await reader.crd(names.CLAIM_CRD),
        await _lease(reader, namespace, LEADER),
        await _lease(reader, namespace, ACTOR),
        reader.api.now,
        reader.api.home.has_chart,
        reader.api.home.lacks_chart,
        await _pools(reader),
    )


async def _pools(reader: Reader) -> list[NodePool] | None:
    try:
        return (await reader.custom(sources.POOLS, None)).whole()
    except ServiceError:  # the rest of the status matters most when a CRD is broken
        return None


async def _lease(reader: Reader, namespace: str, name: str) -> Json | None:
    try:
        return await read_lease(reader.api, namespace, name)
    except ServiceError as error:
        if error.status != 403:  # a role that may not read it cannot hold it either
            raise
        return None
