"""`healer status`, `pause` and `resume`."""

import asyncio

from healer.cli.invocation import Invocation
from healer.cli.options import Flags, Format
from healer.cli.printing import print_as
from healer.cli.session import open_session
from healer.errors import InputError
from healer.execute.controls import lift_pause, set_pause
from healer.kube.installed import read_installed
from healer.model.durations import format_time, parse_duration
from healer.model.state import Pause
from healer.model.text import shorten
from healer.report.screen import Screen
from healer.report.status import Status, build_status, print_status


def status(flags: Flags, context: str | None, output: Format) -> int:
    async def read() -> Status:
        async with open_session(Invocation.of(flags), context) as session:
            return build_status(
                await read_installed(session.reader, session.namespace), session.namespace, session.policy
            )

    found = asyncio.run(read())
    print_as(found, print_status, output)
    return 1 if found.damage else 0


def pause(flags: Flags, context: str | None, reason: str, duration: str | None) -> int:
    try:
        lasts = None if duration is None else parse_duration(duration)
    except ValueError as error:
        raise InputError(f"--for: {error}") from None
    if not reason.strip() or (lasts is not None and not lasts):
        raise InputError("A pause needs a reason, and if it has a length, one above zero.")

    async def run() -> str:
        async with open_session(Invocation.of(flags), context, writes=True) as session:
            person, api = await session.person(), session.reader.api
            is_new = (await session.store.load()).manifest is None
            new = Pause(reason=shorten(reason), by=person, at=api.now, until=api.now + lasts if lasts else None)
            await set_pause(api, session.namespace, new)
            until = format_time(new.until) if new.until else "`healer resume`"
            doubt = " No healer has healed there yet: if yours runs elsewhere, pass --namespace." if is_new else ""
            return f"Paused in {session.namespace} until {until}.{doubt}"

    Screen().line(asyncio.run(run()))
    return 0


def resume(flags: Flags, context: str | None, *, forget_controller: bool) -> int:
    async def run() -> str:
        async with open_session(Invocation.of(flags), context, writes=True) as session:
            await lift_pause(session.reader.api, session.namespace, forget_controller=forget_controller)
            still = " Its policy still says paused: true, so it does not act yet." if session.policy.paused else ""
            return f"Resumed in {session.namespace}.{still}"

    Screen().line(asyncio.run(run()))
    return 0
