"""healer's own records: the state and the CRD backups. A failure here is reported, and stops no clean-up."""

import contextlib
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from healer.errors import ConflictError, HealerError
from healer.execute.backup_writer import BackupWriter
from healer.execute.state_writer import StateWriter
from healer.kube.manifests import portable
from healer.kube.reader import Reader
from healer.model import names
from healer.model.crds import Crd, fingerprint
from healer.model.findings import Decision
from healer.model.snapshot import Kind, Source
from healer.model.state import Installation, State
from healer.plan.planner import Plan
from healer.policy.schema import Limits
from healer.rules.stale_crd import skew_of
from healer.safety.controller import uninstall_under_way
from healer.state.memory import remember, with_dry_run
from healer.state.notices import with_history, with_notices
from healer.state.repairs import with_outcomes


def _installed(state: State, installation: Installation | None) -> State:
    is_outranked = installation and state.installation and installation.standing < state.installation.standing
    return replace(state, installation=installation) if installation and not is_outranked else state


class StateRecorder:
    def __init__(self, plan: Plan, store: StateWriter, limits: Limits | None = None) -> None:
        self._plan, self._store = plan, store
        self._policy = plan.policy.model_copy(update={"limits": limits}) if limits else plan.policy
        self.state = plan.state
        self.failures: list[Source] = []

    async def note_observations(self, installation: Installation | None) -> None:
        plan = self._plan

        def change(state: State) -> State:
            return remember(_installed(state, installation), plan.view, plan.matches, self._policy)

        if plan.is_full:
            await self._update(change)

    async def note_dry_run(self, installation: Installation | None, *, notifies: bool) -> None:

        def change(state: State) -> State:
            state = with_dry_run(_installed(state, installation), self._plan.state)
            state = with_outcomes(state, self._plan.finished, self._plan.view.now)  # of repairs that a person began
            return with_notices(state, self._plan, self._plan.decisions, dry_run=True) if notifies else state

        await self._update(change)

    async def note_outcomes(self, decisions: Sequence[Decision], *, notifies: bool) -> None:
        def change(state: State) -> State:
            state = with_history(with_outcomes(state, decisions, self._plan.view.now), self._plan, decisions)
            # What a person does from a laptop is announced by the installation's next pass.
            has_listener = notifies or (state.installation is not None and state.installation.notifies)
            return with_notices(state, self._plan, decisions, dry_run=False) if has_listener else state

        await self._update(change)

    async def _update(self, change: Callable[[State], State]) -> None:
        snapshot = self._plan.view.snapshot
        if snapshot.state_damage or not snapshot.has(Kind.STATE):  # reported already
            return
        try:
            self.state = await self._store.update(change)
        except HealerError as error:
            self.failures.append(Source("kubernetes/state", False, f"It could not be saved: {error}"))

    async def back_up_crds(self, reader: Reader, backups: BackupWriter) -> None:
        view = self._plan.view
        if not self._plan.policy.crds.uses("backup") or not view.karpenter.installed or uninstall_under_way(view):
            return
        try:
            for name, crd in view.snapshot.crds.items():
                # One that is out of step with the controller must not be filed under the controller's version.
                if name in names.CRD_KINDS and not crd.is_under_repair and not skew_of(view, crd):
                    await self._back_up(reader, backups, crd)
        except (HealerError, ValueError) as error:
            self.failures.append(Source("kubernetes/crd-backups", False, str(error)))

    async def _back_up(self, reader: Reader, backups: BackupWriter, crd: Crd) -> None:
        view = self._plan.view
        version = view.karpenter.version_text or names.UNKNOWN_VERSION
        beside = fingerprint(view.snapshot.crds, crd.name)
        kept = await backups.load_crd(crd.name)
        if kept and (
            kept.is_newer_format or (kept.karpenter_version, kept.beside, kept.digest) == (version, beside, crd.digest)
        ):
            return
        manifest = await reader.crd_manifest(crd.name)
        if manifest and manifest["metadata"]["resourceVersion"] == crd.revision:
            with contextlib.suppress(ConflictError):  # another healer has just saved it
                await backups.save_crd(portable(manifest), version, beside, crd.digest, kept)
