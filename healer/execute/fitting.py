"""Keeping the state within a ConfigMap. Detail gives way; a charge, a pause or what a guard remembers never does."""

from datetime import datetime

from msgspec.structs import replace

from healer.errors import StateError
from healer.model import stores
from healer.model.repairs import Course
from healer.model.state import State
from healer.state.notices import is_routine
from healer.store.state import encode_state

MOST_BYTES = stores.STATE.most_bytes * 9 // 10  # the rest leaves room for a pause


def fitted(state: State, now: datetime) -> tuple[State, str]:
    """Return the state as it can be stored, and its text."""
    text = encode_state(state)
    for shorten in (_with_fewer_pods, _with_no_pods, _with_no_volumes_of_ended_repairs, _with_no_routine_notices):
        if len(text.encode()) <= MOST_BYTES:
            break
        state = replace(shorten(state), shortened_at=now)
        text = encode_state(state)
    if len(text.encode()) > MOST_BYTES:
        raise StateError(f"What healer must remember goes past the state's limit of {MOST_BYTES // 1000} kB")
    return state, text


def _with_fewer_pods(state: State) -> State:
    return replace(state, repairs=tuple(repair.naming(5) for repair in state.repairs), history=state.history[-30:])


def _with_no_pods(state: State) -> State:
    repairs = tuple(replace(repair.naming(0), summary="", course=Course()) for repair in state.repairs)
    return replace(state, repairs=repairs, history=state.history[-5:])


def _with_no_routine_notices(state: State) -> State:
    return replace(state, outbox=tuple(notice for notice in state.outbox if not is_routine(notice)))


def _with_no_volumes_of_ended_repairs(state: State) -> State:
    repairs = (repair if repair.is_open else replace(repair, attachments=()) for repair in state.repairs)
    return replace(state, repairs=tuple(repairs))
