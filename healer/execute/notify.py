"""Posting the state's outbox to the webhook, after the healing is done."""

from collections.abc import Sequence

import msgspec
import structlog

from healer.errors import HealerError
from healer.execute.state_writer import StateWriter
from healer.model.snapshot import Cluster
from healer.model.state import Notice, State
from healer.model.text import printable
from healer.state.notices import with_outbox
from healer.web.client import post_json

_TIMEOUT = 5.0
_SCHEMA_VERSION = 1
log = structlog.get_logger()


def payload(cluster: Cluster, notices: Sequence[Notice]) -> bytes:
    """Slack shows `text`; other receivers read `events`."""
    lines = [f"healer on {cluster.title}", *(f"- {each.text}" for each in notices)]
    text = "\n".join(map(printable, lines)).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    quiet = {"mrkdwn": False, "unfurl_links": False}
    return msgspec.json.encode(
        {"text": text, **quiet, "schemaVersion": _SCHEMA_VERSION, "cluster": cluster, "events": notices}
    )


async def send_outbox(url: str, store: StateWriter, cluster: Cluster) -> None:
    """Taken out before they are sent, so that two processes never send the same; put back if that fails."""
    taken: list[Notice] = []

    def take(state: State) -> State:
        taken[:] = state.outbox
        return with_outbox(state, ())

    try:
        await store.update(take)
        try:
            if taken:
                await post_json(url, payload(cluster, taken), _TIMEOUT)
        except HealerError:
            await store.update(lambda state: with_outbox(state, [*taken, *state.outbox]))
            raise
    except HealerError as error:
        log.warning("could not notify; the next pass tries again", cause=str(error))
