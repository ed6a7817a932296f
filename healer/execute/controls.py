"""What a person changes in the state: pausing and resuming."""

from msgspec.structs import replace

from healer.execute.state_writer import StateWriter
from healer.kube.api import Api
from healer.kube.writing import WritingApi
from healer.model.state import Pause, State


async def set_pause(api: Api, namespace: str, pause: Pause) -> None:
    await StateWriter(WritingApi(api), namespace).update(lambda state: replace(state, pause=pause))


async def lift_pause(api: Api, namespace: str, *, forget_controller: bool) -> None:
    def lift(state: State) -> State:
        state = replace(state, pause=None, failed_replacements={}, shifted_zones={})
        return state.with_controllers([]) if forget_controller else state

    await StateWriter(WritingApi(api), namespace).update(lift)
