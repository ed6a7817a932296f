"""Admission webhooks that could stop Karpenter, and whether anything answers for them."""

from datetime import datetime

from msgspec import Struct

from healer.model.objects import Ref


class Webhook(Struct, frozen=True, kw_only=True):
    """One that fails closed, over Nodes or Karpenter's kinds, and is served by a Service."""

    configuration: Ref
    name: str
    service: str  # namespace/name
    resources: tuple[str, ...]


class Endpoints(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One EndpointSlice."""

    service: str
    ready: int = 0
    changed: datetime | None = None
