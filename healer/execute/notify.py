"""Posting the state's outbox to the webhook, after the healing is done."""

from collections.abc import Sequence

import msgspec
import structlog
from msgspec.structs import replace

from healer.errors import HealerError
from healer.execute.state_writer import StateWriter
from healer.model.snapshot import Cluster
from healer.model.state import Notice, State
from healer.model.text import printable
from healer.state.notices import with_notices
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


async def send_outbox(url: str, store: StateWriter, cluster: Cluster) -> State | None:
    """A notice leaves the outbox after its delivery. So a kill can send it twice, under one `id`, but not lose it."""
    try:
        if sent := (await store.update(lambda state: with_notices(state, ()))).outbox:
            await post_json(url, payload(cluster, sent), _TIMEOUT)
            return await store.update(
                lambda state: replace(state, outbox=tuple(n for n in state.outbox if n not in sent))
            )
    except HealerError as error:
        log.warning("could not notify; the next pass tries again", cause=str(error))
    return None
