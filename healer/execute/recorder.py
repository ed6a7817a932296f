"""healer's own records of one plan: the state and the history. A failure here is reported, and stops no clean-up."""

from collections.abc import Collection, Mapping, Sequence

import structlog
from msgspec.structs import replace

from healer.errors import HealerError
from healer.execute.attempt import Attempt
from healer.execute.config_maps import update_history
from healer.execute.event_queue import EventQueue
from healer.execute.events import warn_owners
from healer.execute.state_writer import Change, StateWriter
from healer.kube.api import Api
from healer.kube.reader import Reader
from healer.kube.writing import WritingApi
from healer.model.findings import Decision
from healer.model.history import Episode, History
from healer.model.repairs import Repair
from healer.model.snapshot import Kind, Source
from healer.model.state import MAIN_WEBHOOK, Installation, State
from healer.observe.returns import read_returns
from healer.plan.follow_up import ended, is_worth_telling
from healer.plan.planner import Plan
from healer.policy.schema import Limits
from healer.repair.progress import Progress, advance, advanced
from healer.repair.records import pruned
from healer.state import blips, episodes, notices, returns
from healer.state.update import remember, with_dry_run
from healer.tasks import all_of

_FILED_TOGETHER = 100
_WARNED_TOGETHER = 50  # the next pass takes the rest


class Recorder:
    def __init__(self, plan: Plan, api: Api, store: StateWriter, events: EventQueue, *, notifies: bool) -> None:
        self._plan = plan
        self._api = api
        self._store = store
        self._notifies = notifies
        self._is_filing = False
        self.events = events
        self.state = plan.state
        self.filed: list[Repair] = []
        self.failures: list[Source] = []

    async def note_pass(self, installation: Installation | None, limits: Limits | None, busy: Collection[str]) -> None:
        plan = self._plan
        policy = plan.policy.model_copy(update={"limits": limits}) if limits else plan.policy
        await self._note(installation, lambda state: remember(state, plan.view, plan.matches, policy, busy))

    async def note_dry_run(self, installation: Installation | None) -> None:
        """It also follows the repairs that a person began."""
        plan = self._plan
        await self._note(installation, lambda state: advanced(with_dry_run(state, plan.state), plan.view, plan.matches))

    async def note_attempt(self, attempt: Attempt, decision: Decision) -> Repair | None:
        """Store the steps that were really taken, and return the repair's record. None where it has none."""
        unsaved = attempt.record if attempt.saving and not await attempt.saving else None
        record = None

        def change(state: State) -> State:
            nonlocal record
            record = state.open_repair(decision.finding.key, decision.finding.uids) or unsaved
            if record is None:
                return state
            record = self._after(attempt, decision, record)
            return pruned(state.with_repair(record), self._api.now)

        if not await self._update(change) and attempt.record:
            record = self._after(attempt, decision, attempt.record)
        if not self._is_filing and len(self._to_file()) >= _FILED_TOGETHER:
            await self.file()
        return record

    def _after(self, attempt: Attempt, decision: Decision, record: Repair) -> Repair:
        earlier = (action for action in record.actions if action not in attempt.announced)
        record = replace(record, actions=tuple(dict.fromkeys([*earlier, *decision.actions])))
        dated = {step.action for step in record.course.steps}
        taken = [
            step for action, step in attempt.admitted.items() if action in decision.actions and action not in dated
        ]
        record = replace(record, course=replace(record.course, steps=(*record.course.steps, *taken)))
        never_began = not (record.actions or record.charged or record.has_unlisted_steps)
        return advance(record, Progress(), self._api.now) if attempt.is_seen_done or never_began else record

    async def note_outcomes(self, decisions: Sequence[Decision]) -> None:
        now = self._plan.view.now
        await self._update(
            lambda state: notices.with_news(
                notices.with_entries(state, decisions, now), notices.news_of(decisions, now, self._route)
            )
        )

    async def warn_owners(self, decisions: Sequence[Decision]) -> None:
        now = self._plan.view.now
        due = list(notices.to_warn_of(self.state, decisions, now).items())[:_WARNED_TOGETHER]
        api = WritingApi(self._api.with_own_queue())
        written = await all_of(warn_owners(api, decision, now) for _, decision in due)
        if told := [key for (key, _), was_written in zip(due, written, strict=True) if was_written]:
            await self._update(lambda state: notices.with_announced(state, told))

    async def file(self, plan: Plan | None = None, *, dry_run: bool = False) -> None:
        """The history comes first, and may be written twice. The state then says, once, that an ending was told."""
        self._is_filing = True
        over = self._to_file()
        repairs = self.state.repairs

        awaited: list[Episode] = []

        def add(history: History) -> History:
            history = episodes.with_repairs(history, repairs, self._api.now)
            if plan and dry_run:
                history = episodes.with_would_haves(history, plan.decisions, plan.view.now)
            if plan and plan.saw_everything:
                history = episodes.with_endings(history, plan.view, plan.matches, repairs)
                history = blips.with_blips(history, plan.view)
                awaited[:] = returns.awaited(history.episodes, plan.view.now)
            return history

        filed: list[Repair] = []

        def mark(state: State) -> State:
            filed[:] = [repair for repair in state.repairs if repair in over]
            told = [ended(each) for each in filed if is_worth_telling(each)]
            now = self._api.now
            state = notices.with_news(notices.with_entries(state, told, now), notices.news_of(told, now, self._route))
            marked = (replace(repair, is_filed=True) if repair in filed else repair for repair in state.repairs)
            gone = {each.key for each in filed}
            last_seen = tuple(each for each in state.last_seen if each.machine.key not in gone)
            return pruned(replace(state, repairs=tuple(marked), last_seen=last_seen), now)

        if await update_history(self._api, add) and over and await self._update(mark):
            self.filed += filed
            for each in filed:
                structlog.get_logger().info("repair ended", rule=each.rule, object=str(each.object), ending=each.ending)
        self._is_filing = False
        if served := await read_returns(Reader(self._api), awaited):
            await update_history(self._api, lambda history: returns.with_returns(history, served))

    def _to_file(self) -> set[Repair]:
        return {repair for repair in self.state.repairs if not repair.is_open and not repair.is_filed}

    async def _note(self, installation: Installation | None, observe: Change) -> None:
        plan = self._plan
        findings = (*plan.matches, *(decision.finding for decision in plan.decisions))
        news = notices.news_of_breakers(plan.state, plan.policy.limits.breaker_cooldown, plan.view.now, self._route)

        # A webhook that the installation no longer has will never accept what waits for it.
        webhooks = set(self._route({})) if installation else None

        def change(state: State) -> State:
            state = notices.only_for(state, webhooks) if webhooks is not None else state
            is_outranked = installation and state.installation and installation.source < state.installation.source
            state = observe(replace(state, installation=installation) if installation and not is_outranked else state)
            return notices.with_news(notices.without_past_news(state, findings, news, plan.saw_everything), news)

        await self._update(change)

    def _route(self, labels: Mapping[str, str]) -> tuple[str, ...]:
        # What a person does from a laptop is announced by the installation's next pass.
        installation = self.state.installation
        main = [MAIN_WEBHOOK] if self._notifies or (installation and installation.notifies) else []
        return tuple(dict.fromkeys([*main, *self._plan.policy.routes_for(labels)]))

    async def _update(self, change: Change) -> bool:
        snapshot = self._plan.view.snapshot
        if snapshot.state_damage or not snapshot.has(Kind.STATE):  # reported already
            return False
        try:
            self.state = await self._store.update(change)
        except HealerError as error:
            self.failures.append(Source("kubernetes/state", False, f"It could not be saved: {error}"))
            return False
        return True
