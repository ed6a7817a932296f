"""What happened to a machine and its pods, and when: from the cluster as it is, and from healer's records."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from healer.actions import in_words
from healer.actions.consequences import loss_sentences
from healer.model.departures import Departure
from healer.model.durations import format_age
from healer.model.events import HARMLESS_WARNINGS
from healer.model.history import Episode
from healer.model.machines import Machine
from healer.model.repairs import Ending
from healer.model.text import about, capitalized, join_names, shorten
from healer.model.view import ClusterView
from healer.report.document import Part

# What a sound kubelet says whenever it starts. After a reboot, the Event `Rebooted` tells all that these do.
_AT_EACH_START = (
    *HARMLESS_WARNINGS,
    "Starting",
    "NodeAllocatableEnforced",
    "NodeHasNoDiskPressure",
    "NodeHasSufficientMemory",
    "NodeHasSufficientPID",
    "RegisteredNode",
    "Synced",
)
_ENDINGS = {
    Ending.HEALED: "The repair was done",
    Ending.RECOVERED: "It had recovered by itself",
    Ending.REMOVED: "Something else had removed it",
}


class Moment(Part, frozen=True, kw_only=True):
    at: datetime
    source: str
    text: str


def of_a_machine(view: ClusterView, machine: Machine) -> Iterator[Moment]:
    if machine.instance and machine.instance.launched:
        yield Moment(at=machine.instance.launched, source="Cloud", text="Last started")
    if machine.instance and machine.instance.state_reason:
        yield Moment(at=machine.instance.stopped or view.now, source="Cloud", text=machine.instance.state_reason)
    for item in reversed(machine.objects):
        kind = item.ref.kind
        yield Moment(at=item.created, source=kind, text="Created")
        for condition in item.conditions:
            if condition.since and (condition.status == "True" or not condition.type.endswith("Pressure")):
                yield Moment(at=condition.since, source=kind, text=shorten(str(condition), 200))
        if item.deleted:
            yield Moment(at=item.deleted, source=kind, text="Deletion began")
    for node in machine.nodes:
        if heartbeat := view.snapshot.heartbeats.get(node.name):
            yield Moment(at=heartbeat, source="Node", text="The kubelet last renewed its Lease")
    booted = _booted(machine)
    about = {(item.ref.kind, item.name) for item in machine.objects}
    for event in view.snapshot.events:
        if event.reason in _AT_EACH_START or (booted and event.last <= booted):
            continue
        # The kubelet gives a Node's name as its uid.
        if (event.about.kind, event.about.name) in about and event.about.uid in (None, event.about.name, *machine.uids):
            times = f" ({event.count} times)" if event.count > 1 else ""
            yield Moment(at=event.last, source="Event", text=shorten(f"{event.reason}{times}: {event.message}", 200))


def _booted(machine: Machine) -> datetime | None:
    """Return when its first boot had ended well, after which nothing that was said during it matters."""
    initialized = machine.claim.condition("Initialized") if machine.claim else None
    if initialized is None or initialized.status != "True" or initialized.since is None:
        return None
    # A node that failed at once keeps its Events.
    failed = machine.node.readiness.since if machine.node and machine.is_not_ready else None
    return min(filter(None, [initialized.since + timedelta(seconds=10), failed and failed - timedelta(seconds=1)]))


def of_episodes(episodes: Iterable[Episode]) -> Iterator[Moment]:
    for episode in episodes:
        yield from _the_fault(episode)
        yield from _the_steps(episode)
        yield from _the_end(episode)


def _the_fault(episode: Episode) -> Iterator[Moment]:
    name = episode.object.in_words
    course = episode.course
    if course.heartbeat:
        yield Moment(at=course.heartbeat, source="kubelet", text=f"The last heartbeat of {name}")
    if course.not_ready:
        down = f", with {join_names(course.down)} on it" if course.down else ""
        yield Moment(at=course.not_ready, source="Kubernetes", text=f"{name} turned NotReady{down}")
    if course.not_ready != episode.began:
        yield Moment(at=episode.began, source="healer", text=f"The fault of {name} began ({episode.rule})")


def _the_steps(episode: Episode) -> Iterator[Moment]:
    asker = None
    for step in episode.course.steps:
        if step.by and step.by != asker:
            yield _asked(step.at, step.by)
        asker = step.by or asker
        yield Moment(at=step.at, source="healer", text=capitalized(in_words.done([step.action], episode.machine)))
    dated = {step.action for step in episode.course.steps}
    undated = [action for action in episode.actions if action not in dated]
    if undated:
        if episode.asked_by and asker is None:
            yield _asked(episode.due, episode.asked_by)
        opening = "In a dry run, would have" if episode.dry_run else "From this time on,"
        yield Moment(at=episode.due, source="healer", text=f"{opening} {in_words.done(undated, episode.machine)}")


def _asked(at: datetime, asker: str) -> Moment:
    return Moment(at=at, source="healer", text=f"Was asked to repair it by {asker}")


def _the_end(episode: Episode) -> Iterator[Moment]:
    if episode.ended and episode.ending in _ENDINGS:
        text = f"{about(episode.object.in_words, _ENDINGS[episode.ending])}. {loss_sentences(episode.lost)}"
        yield Moment(at=episode.ended, source="healer", text=text.strip(" ."))
    for pod, at in episode.course.served:
        failed = episode.course.heartbeat or episode.began
        yield Moment(
            at=at, source="Kubernetes", text=f"{pod} was Ready again, {format_age(at - failed)} after the fault"
        )


def of_departures(departures: Iterable[Departure]) -> Iterator[Moment]:
    for each in departures:
        name = each.node or each.node_claim or each.machine
        if each.left and each.left < each.ended:
            yield Moment(at=each.left, source="Kubernetes", text=f"The removal of {name} began")
        yield Moment(at=each.ended, source="Kubernetes", text=f"{name} was gone. {each.describe()}")
