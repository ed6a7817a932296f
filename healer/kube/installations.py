"""Where healer is installed: its chart's ConfigMaps, and the states that passes have left."""

from dataclasses import dataclass

import msgspec

from healer.errors import ServiceError
from healer.kube import paths
from healer.kube.api import Api, Json, as_json
from healer.kube.state import STATE_NAME, decode_state
from healer.model.state import Standing, State

CHART_KEY, POLICY_KEY = "installation.json", "policy.yaml"


class ChartSettings(msgspec.Struct, frozen=True, rename="camel"):
    """What the chart writes beside its policy. An earlier chart wrote none of it."""

    config_map: str = ""
    cluster_name: str | None = None
    aws_account_id: str | None = None


@dataclass(frozen=True)
class Chart:
    name: str
    uid: str
    policy: str
    settings: ChartSettings


@dataclass(frozen=True)
class Installations:
    charts: dict[str, Chart]  # by namespace, as are the states
    states: dict[str, State]
    is_whole: bool  # whether the caller was allowed to look

    @property
    def real(self) -> list[str]:
        """Those that run in the cluster. What a laptop left gives way to them."""
        return sorted({*self.charts, *self._at(Standing.POD)})

    @property
    def likeliest(self) -> list[str]:
        return self.real or self._at(Standing.NAMED) or sorted(self.states)

    def left_by_laptops(self, besides: str) -> tuple[State, ...]:
        return tuple(state for namespace, state in self.states.items() if namespace not in (besides, *self.real))

    def _at(self, standing: Standing) -> list[str]:
        installed = {namespace: state.installation for namespace, state in self.states.items()}
        return sorted(namespace for namespace, each in installed.items() if each and each.standing is standing)


async def find_installations(api: Api, namespace: str | None) -> Installations:
    """`namespace` is searched by itself where the whole cluster may not be."""
    if api.connection.in_pod:  # its role shows it no other chart, and each refusal would litter the audit log
        return Installations({}, await find_states(api), is_whole=False)
    label = {"labelSelector": "app.kubernetes.io/name=healer"}
    charts = await _list(api, "/api/v1/configmaps", label)
    is_whole = charts is not None
    if charts is None and namespace:
        charts = await _list(api, paths.core(namespace, "configmaps"), label)
    found = {each["metadata"]["namespace"]: chart for each in charts or () if (chart := chart_of(each))}
    return Installations(found, await find_states(api), is_whole)


async def find_states(api: Api) -> dict[str, State]:
    """By name, which a role can allow without showing any other ConfigMap."""
    found = await _list(api, "/api/v1/configmaps", {"fieldSelector": f"metadata.name={STATE_NAME}"})
    return {each["metadata"]["namespace"]: decode_state(each).state for each in found or ()}


def chart_of(manifest: Json) -> Chart | None:
    data, metadata = manifest.get("data") or {}, manifest["metadata"]
    if POLICY_KEY not in data:
        return None
    return Chart(metadata["name"], metadata["uid"], data[POLICY_KEY], chart_settings(data.get(CHART_KEY, "")))


def chart_settings(text: str | bytes) -> ChartSettings:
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
