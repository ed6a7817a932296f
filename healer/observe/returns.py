"""Reading whether the pods that some incidents held are Ready again."""

import contextlib
from collections.abc import Iterable

from healer.errors import ServiceError
from healer.kube.reader import Reader
from healer.model.history import Episode
from healer.model.objects import Pod
from healer.state.returns import unserved
from healer.tasks import all_of


async def read_returns(reader: Reader, episodes: Iterable[Episode]) -> dict[str, Pod]:
    """Return those that are, by name. Only a timeline rests on this, so a failure leaves a pod out."""
    ready = {}

    async def read(full_name: str) -> None:
        namespace, _, name = full_name.partition("/")
        with contextlib.suppress(ServiceError):
            for pod in (await reader.pods_named(name, namespace)).items:
                if pod.is_ready and not pod.deleted:
                    ready[full_name] = pod

    await all_of(map(read, {name for episode in episodes for name in unserved(episode)}))
    return ready
