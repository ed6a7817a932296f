"""The stages of a repair, in order. Whether one is done is read from the cluster, so any step may be the last."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from healer.model.findings import Action
from healer.model.machines import Machine
from healer.model.repairs import Stage
from healer.safety.actions import ACTIONS, ActionClass


@dataclass(frozen=True)
class Rung:
    actions: tuple[Action, ...]
    remains: Callable[[Machine], object]  # the test for done: in words, what is still to happen
    timeout: timedelta = timedelta(minutes=30)
    # What a person is asked to do once that has passed.
    then: str = "Look at `healer explain {name}`, and at the machine in the cloud's console."


def _of_class(kind: ActionClass) -> tuple[Action, ...]:
    return tuple(action for action, spec in ACTIONS.items() if spec.kind is kind)


def _objects_left(machine: Machine) -> object:
    held = machine.unforced_pods or machine.stuck_pods
    return f"{machine.ref} is still there" if machine.objects else held and f"{held[0].full_name} is still held"


def _volumes_left(machine: Machine) -> object:
    return machine.volumes and f"the volume {machine.volumes[0].volume or machine.volumes[0].name} is still attached"


LADDER = {
    # It is done once the node is well. The policy's rebootTimeout says when a person is asked.
    Stage.REBOOT: Rung(
        (Action.REBOOT,),
        lambda machine: machine.exists and not (machine.deleted or machine.is_ending) and "it has not come back",
        timedelta(days=1),
    ),
    Stage.DRAIN: Rung(
        (Action.CORDON, Action.EVICT_PODS, Action.DELETE_CLAIM),
        lambda machine: machine.exists and not machine.is_ending and machine.describe_instance(),
    ),
    Stage.SHUTDOWN: Rung((Action.TERMINATE,), lambda machine: machine.exists and machine.describe_instance()),
    Stage.CLEAN_UP: Rung(_of_class(ActionClass.FORCE), _objects_left, then="Look at it with `healer explain {name}`."),
    Stage.DETACH: Rung(
        (Action.DELETE_ATTACHMENT,),
        _volumes_left,
        timedelta(minutes=10),
        "Read the CSI driver's log. Never remove the VolumeAttachment's finalizer: the disk would stay attached.",
    ),
    # It has no machine, and is done once its rule finds no more fault.
    Stage.CRD: Rung(_of_class(ActionClass.CRD), lambda machine: None, then="Run `healer report`."),
}
STAGE_OF = {action: stage for stage, rung in LADDER.items() for action in rung.actions}  # the later wins
