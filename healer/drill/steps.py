"""A drill from its first object to its workload's return."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from healer.actions import in_words
from healer.drill import manifests
from healer.drill.proposal import Proposal
from healer.drill.site import NAMESPACES, POOLS, DrillError, Site, stateful_sets
from healer.drill.workload import Workload
from healer.execute.drill import create
from healer.kube import paths, records
from healer.model.drills import DrillMachine
from healer.model.findings import Action, Decision, Finding, Outcome, Step
from healer.model.instances import InstanceState
from healer.model.machines import Machine
from healer.model.objects import Event
from healer.model.reasons import Reason
from healer.plan.planner import Plan
from healer.plan.request import Request
from healer.report.drill import Stage
from healer.report.explanation import explain

STARTS_WITHIN = 6 * 60  # seconds
RETURNS_WITHIN = 12 * 60
_VERDICT_WITHIN = 13 * 60  # of the start: the twin is not awaited for longer
# Each of these shows that healer freed something, where its other Events only tell of the fault or of a wait.
_FREEING = {
    "HealerTaintOutOfService": Action.TAINT,
    "HealerForceDeletePods": Action.FORCE_DELETE_PODS,
    "HealerDeleteVolumeattachment": Action.DELETE_ATTACHMENT,
    "HealerRemoveFinalizer": Action.REMOVE_NODE_FINALIZER,
}


@dataclass
class Run:
    site: Site
    proposal: Proposal
    began: datetime
    workloads: list[Workload]  # the twin comes second
    step: str = ""  # the one in hand, in words
    stages: list[Stage] = field(default_factory=list)
    freed: set[Action] = field(default_factory=set)  # healer's steps
    is_gone: bool = False  # the first workload's machine

    @classmethod
    def of(cls, site: Site, proposal: Proposal) -> "Run":
        drill = proposal.drill
        twins = [Workload(drill, "twin", drill.twins_pool)] if proposal.has_a_twin else []
        return cls(site, proposal, site.api.now, [Workload(drill, "drill", drill.pool), *twins])

    async def to_its_end(self) -> None:
        self.step = "making its objects"
        await self._make()
        self.step = "waiting for its pod to start"
        for workload in self.workloads:
            await self._await_start(workload)
        self.step = "ending its machine"
        for workload in self.workloads:
            await self._end_machine(workload)
        self.step = "waiting for its pod to come back"
        await self.site.wait_for("the pod to come back", self._is_back, RETURNS_WITHIN)
        await self._note_healers_steps()
        left = _VERDICT_WITHIN - (self.site.api.now - self.began).total_seconds()
        for twin in self.workloads[1:]:
            await self.site.wait_for("the twin, which healer leaves alone", partial(self._notes_return, twin), left)

    def note(self, text: str, at: datetime | None = None) -> None:
        at = at or self.site.api.now
        stage = Stage(at=at, seconds=round((at - self.began).total_seconds()), text=text)
        self.stages.append(stage)
        self.site.tell(f"{stage.clock}  {text}")

    async def _make(self) -> None:
        """The namespace comes first, and goes last, so that a clean-up finds a drill that was killed at any point."""
        api = self.site.api
        drill = self.proposal.drill
        await create(api, NAMESPACES, manifests.namespace(drill))
        for workload in self.workloads:
            pool = await create(api, POOLS, manifests.node_pool(self.proposal, workload.pool))
            workload.pool_uid = pool["metadata"]["uid"]
            await create(api, stateful_sets(drill), manifests.stateful_set(self.proposal, workload.name, workload.pool))
            self.note(f"Made the NodePool {workload.pool} and the StatefulSet {drill.namespace}/{workload.name}")

    async def _await_start(self, workload: Workload) -> None:
        first = await self.site.wait_for(
            f"{workload.pod_name} to start", lambda: workload.started(self.site), STARTS_WITHIN
        )
        if first is None:
            raise DrillError(
                f"{workload.full_name} did not start in {STARTS_WITHIN // 60} minutes. {await self.why_down(workload)}"
            )
        if first.found != first.pod.uid:
            raise DrillError(
                f"{workload.full_name} started, but did not report what it wrote. Its image needs a shell."
            )
        workload.first = first
        self.note(f"{workload.pod_name} runs on {first.pod.node}, and has written to its disk")

    async def why_down(self, workload: Workload) -> str:
        plan = await self.site.look(Request(shows_all=True), workload.full_name)
        pods = plan.view.snapshot.asked_pods
        if not pods:
            return "Its StatefulSet has made no pod, perhaps because admission refuses it."
        explanation = explain(plan, workload.full_name)
        finding = explanation.finding
        said = [finding.summary, finding.message] if finding else [pods[0].problem or explanation.next]
        return " ".join(f"{text.removesuffix('.')}." for text in said if text)

    async def _end_machine(self, workload: Workload) -> None:
        assert workload.first is not None
        pod = workload.first.pod
        seen = await self.site.look(about=pod.node)
        machine = seen.view.machine_named(pod.node)
        if machine is None or machine.node is None or machine.claim is None or machine.id is None:
            raise DrillError(f"{pod.node} is not one machine with one NodeClaim, so the drill ended nothing.")

        own = DrillMachine(
            drill=workload.drill,
            pool_uid=workload.pool_uid,
            claim_uid=machine.claim.uid,
            node_uid=machine.node.uid,
            pod_uid=pod.uid,
        )
        fault = _fault(machine, seen.view.now)
        plan = Plan(seen.view, seen.policy, Request(drill=own, asked_by=self.site.person), (), (fault,), seen.state)
        (result,) = await self.site.take(workload.drill, plan, [fault])
        if not result.done:
            raise DrillError(self._why_not_ended(result))
        self.site.nodes[machine.node.name] = machine.node
        workload.machine = machine.id.name
        workload.claim = machine.claim.name
        workload.ended = self.site.api.now
        self.note(f"Terminated {workload.machine}, the machine of {workload.pod_name}, with no warning to Karpenter")

    def _why_not_ended(self, result: Decision) -> str:
        message = (result.message or "It had gone already").removesuffix(".")
        if result.reason is Reason.CLOUD_REFUSED:
            return f"{message}. Your own cloud identity needs this: {self.proposal.provider.how_to_allow_ending}"
        if result.outcome is Outcome.FAILED or result.blocker is None:
            return f"{message}."
        return f"The drill refused to end the machine. {message}. {result.blocker.fix}".strip()

    async def _is_back(self) -> bool:
        own = self.workloads[0]
        await self._note_the_machines_end(own)
        if self.proposal.why_from_here and self.is_gone and not await own.started(self.site):
            for decision in await self.site.clear_dead_machines(own.drill, [own.pool]):
                self._note_steps([step.action for step in decision.done])
        await self._note_healers_steps()
        for twin in self.workloads[1:]:
            await self._notes_return(twin)
        return await self._notes_return(own)

    async def _note_the_machines_end(self, workload: Workload) -> None:
        assert workload.first is not None
        instance = self.site.nodes[workload.first.pod.node].machine
        if instance and not self.is_gone:
            answer = await self.site.observer.clouds.look_up_one(instance)
            self.is_gone = answer.state in (InstanceState.GONE, InstanceState.NOT_FOUND)
            if self.is_gone:
                self.note(answer.describe())

    async def _note_healers_steps(self) -> None:
        """The installation tells of each of its steps in an Event."""
        own = self.workloads[0]
        assert own.first is not None
        events: list[Event] = []
        for name in (own.first.pod.node, own.claim):
            listing = await self.site.api.list(paths.EVENTS, records.event, fieldSelector=f"involvedObject.name={name}")
            events += [event for event in listing.items if event.source == "healer" and event.last >= self.began]
        self._note_steps([_FREEING[event.reason] for event in events if event.reason in _FREEING])

    def _note_steps(self, actions: list[Action]) -> None:
        names = {str(action) for action in actions} - {str(action) for action in self.freed}
        new = [action for action in _FREEING.values() if str(action) in names]
        if new:
            self.freed.update(new)
            self.note(f"healer {in_words.done(map(str, new), None)}")

    async def _notes_return(self, workload: Workload) -> bool:
        if workload.second is None and (second := await workload.started(self.site)):
            workload.second = second
            workload.back = self.site.api.now
            data = "found its data" if workload.has_its_data else "did NOT find its data"
            self.note(
                f"{workload.pod_name} runs again on {second.pod.node}, after {workload.down_seconds} s, and {data}"
            )
        return workload.second is not None


def _fault(machine: Machine, now: datetime) -> Decision:
    steps = (Step(Action.END_DRILL_MACHINE, machine.instance_ref),)
    finding = Finding(
        rule="drill",
        object=machine.nodes[0].ref,
        machine=machine,
        summary="It was made to be ended",
        evidence=("`healer drill` made this machine in order to end it",),
        since=now,
        steps=steps,
    )
    return Decision(finding, Outcome.PLANNED, steps=steps)
