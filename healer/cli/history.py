"""`healer history`."""

from healer.cli.invocation import Invocation
from healer.cli.options import Flags, Format
from healer.cli.printing import print_as
from healer.cli.session import open_session
from healer.errors import InputError
from healer.kube.history import load_history
from healer.model.durations import parse_duration
from healer.report.history import HistoryReport, build_history, print_history
from healer.tasks import run_to_end


def history(flags: Flags, context: str | None, name: str | None, since: str, output: Format) -> int:
    try:
        period = parse_duration(since)
    except ValueError as error:
        raise InputError(f"--since: {error}") from None

    async def read() -> HistoryReport:
        async with open_session(Invocation.of(flags), context) as session:
            api = session.reader.api
            stored, _ = await load_history(api, session.namespace)
            return build_history(stored, name, api.now - period, api.now)

    print_as(run_to_end(read()), print_history, output)
    return 0
