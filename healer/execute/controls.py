"""What a person changes in the state: pausing and resuming."""

from msgspec.structs import replace

from healer.errors import InputError
from healer.execute.config_maps import update_history
from healer.execute.owners import remove_owners
from healer.execute.state_writer import StateWriter
from healer.kube.api import Api
from healer.model.history import History, PauseRecord
from healer.model.state import Notice, Pause, State
from healer.state.notices import with_notices

_MOST_PAUSES = 100


async def set_pause(api: Api, pause: Pause) -> None:
    def with_pause(state: State) -> State:
        earlier = state.pause_at(pause.at)
        if pause.replacements_only and earlier and not earlier.replacements_only:
            raise InputError(
                f"healer is paused altogether, and this would let its clean-ups go on. {earlier.describe()}. "
                "To allow that, run `healer resume` first."
            )
        return _with_notice(replace(state, pause=pause), Notice(at=pause.at, type="paused", text=pause.describe()))

    await StateWriter(api, by_a_person=True).update(with_pause)
    await remove_owners(api, api.home.namespace)
    record = PauseRecord(
        at=pause.at, by=pause.by, reason=pause.reason, until=pause.until, replacements_only=pause.replacements_only
    )
    await update_history(api, lambda past: replace(past, pauses=(*past.pauses, record)[-_MOST_PAUSES:]))


async def lift_pause(api: Api, by: str, *, forget_controller: bool) -> None:
    now = api.now

    def lift(state: State) -> State:
        if state.pause_at(now):
            state = _with_notice(state, Notice(at=now, type="resumed", text=f"Resumed by {by}"))
        state = replace(state, pause=None, failed_replacements={}, held_on={}, shifted_zones={})
        return replace(state, controllers=()) if forget_controller else state

    def note(past: History) -> History:
        ended = (
            pause if pause.until and pause.until <= now else replace(pause, until=now, lifted_by=by)
            for pause in past.pauses
        )
        return replace(past, pauses=tuple(ended))

    await StateWriter(api, by_a_person=True).update(lift)
    await update_history(api, note)


def _with_notice(state: State, notice: Notice) -> State:
    """Leave a notice for the installation's next pass to send, if it sends any."""
    return with_notices(state, [notice]) if state.installation and state.installation.notifies else state
