"""The declaration of a rule. The policy's defaults, the chart's roles, `doctor` and the manual's tables follow it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from healer.actions.declaration import ACTIONS, ActionClass
from healer.model.findings import Action, Finding
from healer.model.machines import Machine
from healer.model.permissions import Permission
from healer.model.snapshot import Kind, Snapshot
from healer.model.view import ClusterView
from healer.policy.rules import RuleDefaults, RulePolicy

_WHEN_DISRUPTING = (
    "stopped_after",
    "ignore_pod_protection",
    "ignore_pool_budgets",
    "ignore_local_volumes",
    "ignore_pinned_volumes",
    "ignore_host_directories",
    "ignore_pinned_pods",
    "ignore_empty_dirs",
    "ignore_unknown_drivers",
    "ignore_capacity",
)


@dataclass(frozen=True, kw_only=True)
class Rule(RuleDefaults):
    about: Kind | None  # the objects that it judges; None for the cloud's machines
    find: Callable[[ClusterView, RulePolicy], Iterable[Finding]]
    needs: tuple[Kind, ...] = ()  # healer reads these for it, and it does not run unless they were read whole
    actions: tuple[Action, ...] = ()  # it may propose no others
    # Healthy-looking machines whose pods and volumes it must see. Those of troubled ones are always read.
    suspects: Callable[[ClusterView, RulePolicy], Iterable[Machine]] = lambda view, rule: ()
    has_subjects: Callable[[ClusterView], bool] = lambda view: True  # else a report must not say that it checked
    why_blind: Callable[[ClusterView], str | None] = lambda view: None  # though all that it needs was read
    is_urgent: bool = False  # the loop starts a pass early for it

    def can_run(self, snapshot: Snapshot) -> bool:
        return snapshot.read.issuperset(self.needs)

    def lacks(self, snapshot: Snapshot) -> set[Kind]:
        """Return the unread kinds for which it cannot run, or may miss a fault."""
        kinds = set(self.needs) - snapshot.read
        if self.about:
            kinds |= snapshot.lacks(self.about)
        if self.rests_on_the_cloud:
            kinds |= snapshot.lacks(Kind.INSTANCES)
        return kinds

    @property
    def classes(self) -> set[ActionClass]:
        return {ACTIONS[action].kind for action in self.actions if action in ACTIONS}

    @property
    def options(self) -> tuple[str, ...]:
        return (*super().options, *(_WHEN_DISRUPTING if ActionClass.DISRUPTION in self.classes else ()))

    @property
    def permissions(self) -> list[Permission]:
        """What healing needs, beyond reading."""
        return list(dict.fromkeys(each for action in self.actions for each in ACTIONS[action].rights))

    @property
    def rests_on_the_cloud(self) -> bool:
        return self.about is None or Action.CONFIRM_GONE in self.actions

    @property
    def is_about_machines(self) -> bool:
        return self.about in (Kind.NODES, Kind.CLAIMS, None)
