"""Reading the end of Karpenter's log, for a person who may. Without it, everything else still works."""

import asyncio
import contextlib

from healer.errors import ServiceError
from healer.kube import paths
from healer.kube.access import is_allowed
from healer.kube.reader import Reader
from healer.model.karpenter_log import LONGEST_LINE, LogErrors
from healer.model.objects import Controller, Pod
from healer.model.permissions import Permission
from healer.observe.builder import SnapshotBuilder

_TAKES_AT_MOST = 10  # seconds
_END_OF_THE_LOG = {"sinceSeconds": "3600", "tailLines": "5000", "limitBytes": str(16_000_000)}
_MOST_PODS = 2


async def read_log(builder: SnapshotBuilder, reader: Reader, controller: Controller) -> None:
    errors = LogErrors()
    try:
        async with asyncio.timeout(_TAKES_AT_MOST):
            # The chart grants this only on request, and each refusal would litter the audit log.
            right = Permission("get", "pods/log", namespace=controller.namespace)
            if reader.api.connection.in_pod and not await is_allowed(reader.api, right):
                return
            pods = await reader.pods_selected(controller.namespace, controller.selector, lambda pod: bool(pod.node))
            leader = builder.snapshot.leaders.get(controller.namespace)
            leading = [pod for pod in pods if leader and leader.holder.partition("_")[0] == pod.name]
            for pod in leading or pods[:_MOST_PODS]:
                if pod.problem:  # it has crashed before
                    with contextlib.suppress(ServiceError):
                        await _read(reader, pod, controller, errors, previous="true")
                        builder.set(log=errors.latest_first())
                await _read(reader, pod, controller, errors)
                builder.set(log=errors.latest_first())
    except (ServiceError, TimeoutError):  # the advice then names the command that searches it
        return


async def _read(reader: Reader, pod: Pod, controller: Controller, errors: LogErrors, **more: str) -> None:
    path = f"{paths.core(pod.namespace, 'pods')}/{pod.name}/log"
    query = {"container": controller.container, **_END_OF_THE_LOG, **more}
    rest = b""
    async with contextlib.aclosing(reader.api.connection.chunks(path, query)) as chunks:
        async for chunk in chunks:
            *lines, rest = (rest[:LONGEST_LINE] + chunk).split(b"\n")
            errors.add(line.decode(errors="replace") for line in lines)
    errors.add([rest.decode(errors="replace")])
