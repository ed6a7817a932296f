"""Ending and rebooting a machine: the only writes to a cloud. Only `execute` may import this."""

from collections.abc import Callable
from itertools import count
from typing import Any

from healer.clouds.base import CloudError, Clouds
from healer.errors import RefusedError
from healer.model.instances import InstanceId

Check = Callable[[], None]


async def _terminate_instance(connection: Any, instance: InstanceId, before_attempt: Check, force: bool) -> None:
    try:
        # One ID a call: with several, EC2 can end some and still answer with an error.
        await connection.call(instance.scope, "terminate_instances", before=before_attempt, InstanceIds=[instance.key])
    except CloudError as error:
        if error.code in ("OperationNotPermitted", "UnauthorizedOperation"):
            raise RefusedError(f"EC2 refused to terminate {instance.name}: {error}") from None
        raise


async def _delete_vm(connection: Any, instance: InstanceId, before_attempt: Check, force: bool) -> None:
    if instance.scale_set:  # Karpenter never makes these
        raise RefusedError(f"{instance.name} belongs to a scale set")
    vms, group = connection.client(instance.scope).virtual_machines, instance.scope.split("/")[2]
    try:
        await connection.call(
            "write",
            lambda: vms.begin_delete(group, instance.name, force_deletion=force or None, polling=False),
            before_attempt,
        )
    except CloudError as error:
        if error.status in (403, 409):
            raise RefusedError(f"Azure refused to delete {instance.name}: {error}") from None
        raise


async def terminate(clouds: Clouds, instance: InstanceId, before_attempt: Check, *, force: bool) -> None:
    """Asks, and does not wait. `force` skips Azure's graceful shutdown. Raises RefusedError."""
    ask = {"aws": _terminate_instance, "azure": _delete_vm}[instance.cloud]
    await ask(clouds[instance.scope].connection, instance, before_attempt, force)


async def reboot(clouds: Clouds, instance: InstanceId, before_attempt: Check) -> None:
    """Asks once: neither cloud can tell a retry from a second request."""
    connection: Any = clouds[instance.scope].connection
    asked = count()

    def only_once() -> None:
        if next(asked):
            raise RefusedError("the cloud's answer was lost, or it is throttling")
        before_attempt()

    if instance.cloud == "aws":
        await connection.call(instance.scope, "reboot_instances", before=only_once, InstanceIds=[instance.key])
    else:
        vms, group = connection.client(instance.scope).virtual_machines, instance.scope.split("/")[2]
        await connection.call("write", lambda: vms.begin_restart(group, instance.name, polling=False), only_once)
