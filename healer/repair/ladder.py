"""The stages of a repair, in order. Whether one is done is read from the cluster, so any step may be the last."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from healer.model.findings import Action
from healer.model.hosts import Host
from healer.model.repairs import Stage
from healer.safety.actions import ACTIONS, ActionClass


@dataclass(frozen=True)
class Rung:
    actions: tuple[Action, ...]
    remains: Callable[[Host], object]  # the test for done: in words, what is still to happen
    timeout: timedelta = timedelta(minutes=30)
    # What a person is asked to do once that has passed.
    then: str = "Look at `healer explain {name}`, and at the machine in the cloud's console."


def _of_class(kind: ActionClass) -> tuple[Action, ...]:
    return tuple(action for action, spec in ACTIONS.items() if spec.kind is kind)


def _objects_left(host: Host) -> object:
    held = host.unforced_pods or host.stuck_pods
    return f"{host.ref} is still there" if host.objects else held and f"{held[0].full_name} is still held"


def _volumes_left(host: Host) -> object:
    return host.volumes and f"the volume {host.volumes[0].volume or host.volumes[0].name} is still attached"


LADDER = {
    # It is done once the node is well. The policy's rebootTimeout says when a person is asked.
    Stage.REBOOT: Rung(
        (Action.REBOOT,),
        lambda host: host.exists and not (host.deleted or host.is_ending) and "it has not come back",
        timedelta(days=1),
    ),
    Stage.DRAIN: Rung(
        (Action.CORDON, Action.EVICT_PODS, Action.DELETE_CLAIM),
        lambda host: host.exists and not host.is_ending and host.describe_machine(),
    ),
    Stage.SHUTDOWN: Rung((Action.TERMINATE,), lambda host: host.exists and host.describe_machine()),
    Stage.CLEAN_UP: Rung(_of_class(ActionClass.FORCE), _objects_left, then="Look at it with `healer explain {name}`."),
    Stage.DETACH: Rung(
        (Action.DELETE_ATTACHMENT,),
        _volumes_left,
        timedelta(minutes=10),
        "Read the CSI driver's log. Never remove the VolumeAttachment's finalizer: the disk would stay attached.",
    ),
    # It has no machine, and is done once its rule finds no more fault.
    Stage.CRD: Rung(_of_class(ActionClass.CRD), lambda host: None, then="Run `healer report`."),
}
STAGE_OF = {action: stage for stage, rung in LADDER.items() for action in rung.actions}  # the later wins
