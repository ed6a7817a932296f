"""How a person narrowed or overrode one pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from healer.errors import InputError
from healer.model.drills import DrillMachine
from healer.model.findings import Action, Decision, Finding, RiskKind
from healer.model.reasons import Blocker, Reason
from healer.model.snapshot import Snapshot
from healer.model.subjects import Subject, the_subject
from healer.model.text import join_names
from healer.model.view import ClusterView
from healer.policy.rules import RuleSettings
from healer.policy.schema import Policy
from healer.policy.values import Mode
from healer.safety.guard_input import Override

Identity = tuple[str, str]


@dataclass(frozen=True)
class Review:
    """The steps that a saved report planned, by finding."""

    cluster_uid: str | None
    steps: Mapping[Identity, frozenset[tuple[str, str]]]
    risks: frozenset[RiskKind] = frozenset(RiskKind)  # which a person accepted. Without a person, the guards decide

    @classmethod
    def of(cls, snapshot: Snapshot, planned: Sequence[Decision]) -> "Review":
        steps = {
            decision.finding.identity: frozenset((str(step.action), str(step.target)) for step in decision.steps)
            for decision in planned
        }
        return cls(
            snapshot.cluster.uid,
            steps,
            frozenset(risk.kind for decision in planned for risk in decision.finding.harm.at_risk),
        )

    def check_cluster(self, snapshot: Snapshot) -> None:
        if snapshot.cluster.uid not in (None, self.cluster_uid):
            raise InputError(
                f"The plan was made for another cluster (uid {self.cluster_uid}, not {snapshot.cluster.uid})"
            )

    def blocker(self, finding: Finding, snapshot: Snapshot) -> Blocker | None:
        reviewed = self.steps.get(finding.identity) if snapshot.cluster.uid == self.cluster_uid else None
        if reviewed is None:
            why = "The reviewed plan does not include this"
        elif added := [
            str(step.action)
            for step in finding.steps
            # Waking is part of restoring the CRD, also in a plan that was saved before the step had a name.
            if (str(step.action), str(step.target)) not in reviewed and step.action is not Action.WAKE_OVERLAYS
        ]:
            why = f"It now needs {', '.join(added)}, which the reviewed plan does not include"
        elif unseen := [risk.what for risk in finding.harm.at_risk if risk.kind not in self.risks]:
            why = f"It would now also lose {unseen[0]}"
        else:
            return None
        return Blocker(Reason.NOT_IN_PLAN, why, "Review a new report.")


@dataclass(frozen=True)
class Request:
    rules: frozenset[str] = frozenset()  # empty means all
    review: Review | None = None
    name: str | None = None  # `healer heal NAME`
    asked_by: str | None = None
    now: bool = False
    reboot: bool = False
    follows: bool = False  # the person has asked already, and waits for that repair's end
    shows_all: bool = False  # `healer explain` answers at once, even of what healthy clusters pass through
    despite: frozenset[Override] = frozenset()
    pool: str | None = None  # `healer report --pool`
    drill: DrillMachine | None = None  # which is to be ended

    @property
    def asker(self) -> str | None:
        """Who asked, and what they overrode, as the records name them."""
        if self.asked_by and self.despite:
            return f"{self.asked_by} despite the {' and the '.join(sorted(self.despite))}"
        return self.asked_by

    def settings_for(self, finding: Finding, policy: Policy) -> RuleSettings:
        if self.drill:  # no rule of the policy speaks for a drill's fault
            return RuleSettings(Mode.HEAL, timedelta(0))
        settings = policy.by_rule[finding.rule].settings_for(finding.labels)
        if finding.only_reports:
            settings = settings.held_to(Mode.REPORT, f"{settings.entry}.conditions")
        if self.name is None:
            return settings
        return replace(
            settings, skips_drain=self.now, reboot=self.reboot, only_reboots=self.reboot and not self.follows
        )

    def resolved(self, view: ClusterView, findings: Sequence[Finding]) -> "Request":
        """A pod, a workload or a volume stands for the sick machine, or else the attachment, that holds it."""
        if self.name is None:
            return self
        if machine := view.machine_named(self.name):
            return self if machine.answers_to(self.name) else replace(self, name=str(machine.ref))
        if any(map(self.wants, findings)):
            return self
        subject = the_subject(view.snapshot, self.name)
        if subject is None:
            return self

        holders = [
            finding
            for finding in findings
            if not (finding.is_serving or finding.subkey) and _holds(finding, subject, view)
        ]
        if subject.is_a_workload and len({finding.machine for finding in holders if finding.machine}) > 1:
            pods = {pod.name for finding in holders for pod in finding.harm.down} & set(subject.pods)
            raise InputError(f"Several machines hold pods of {self.name}. Name one of {join_names(pods, 10)}.")
        holder = min(holders, key=lambda finding: (finding.machine is None, finding.is_symptom), default=None)
        return replace(self, name=holder.object.name) if holder else self

    def of_its_pool(self, decisions: tuple[Decision, ...]) -> tuple[Decision, ...]:
        """Keep the pool's own, what explains those, and what stops every pool. The others have had their turns."""
        if self.pool is None:
            return decisions
        own = {each.finding for each in decisions if each.finding.pool == self.pool}
        roots = {each.explained_by for each in decisions if each.finding in own}
        of_all = {each.finding for each in decisions if each.finding.pool is None and each.finding.impact.pools}
        wanted = own | roots | of_all
        return tuple(each for each in decisions if each.finding in wanted)

    def wants(self, finding: Finding) -> bool:
        if self.rules and finding.rule not in self.rules:
            return False
        if self.name is None:
            return True
        if finding.subkey:  # it only ever explains
            return False
        return self.name in (finding.object.name, str(finding.object)) or bool(
            finding.machine and finding.machine.answers_to(self.name)
        )


def _holds(finding: Finding, subject: Subject, view: ClusterView) -> bool:
    """A shared volume holds nobody, so it never leads to another machine that has it."""
    if subject.ref.kind == "Pod" or subject.is_a_workload:
        return any(pod.name in subject.pods for pod in finding.harm.down)
    shared = {name for name in subject.volumes if name in view.volumes and view.volumes[name].is_shared}
    own = set(subject.volumes) - shared
    if finding.machine is None:
        return any(
            attachment.ref == finding.object and attachment.volume in own for attachment in view.snapshot.attachments
        )
    has_the_volume = any(attachment.volume in own for attachment in finding.machine.volumes)
    return has_the_volume or (not shared and any(pod.name in subject.pods for pod in finding.harm.down))
