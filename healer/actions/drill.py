"""The fault of a drill: ending a sound machine that the drill made for that."""

from healer.actions.declaration import ACTIONS, ActionClass, Declaration
from healer.actions.disruption import NEEDS
from healer.model.findings import Action
from healer.safety import drill, others, ownership

ACTIONS[Action.END_DRILL_MACHINE] = Declaration(
    kind=ActionClass.DRILL,
    target="Instance",
    rights=[],
    cloud_right="terminate",
    guards=(
        drill.made_this_machine,
        ownership.machine_exists,
        drill.runs_nothing_else,
        drill.nobody_objects,
        others.is_not_marked,
        ownership.is_one_machine,
        ownership.is_not_healers_node,
        ownership.may_terminate,
    ),
    needs=NEEDS,
    consequence="The drill's machine is terminated, with no warning to Karpenter.",
)
