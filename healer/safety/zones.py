"""Zones that AWS has shifted traffic away from, each with the time at which that began."""

import re
from datetime import datetime, timedelta

from healer.model import names
from healer.model.state import State
from healer.model.view import ClusterView

_LONGEST_SHIFT = timedelta(days=3)  # after which AWS ends a zonal shift, unless someone extends it


def tainted(view: ClusterView) -> dict[str, datetime]:
    """Return the zones in which a Node has EKS's taint, which lasts as long as the shift."""
    return {
        machine.zone: taint.added or view.now
        for machine in view.by_key.values()
        for node in machine.nodes
        for taint in node.taints
        if taint.key == names.SHIFT_TAINT and machine.zone
    }


def announced(state: State, view: ClusterView) -> dict[str, datetime]:
    """Karpenter announces a zonal shift once, and the Event is gone an hour later."""
    zones = dict(state.shifted_zones)
    events = [event for event in view.snapshot.events if event.reason in (names.SHIFT_BEGAN, names.SHIFT_ENDED)]
    for event in sorted(events, key=lambda event: event.last):
        named = set(re.findall(r"[a-z]+(?:-[a-z0-9]+){2,}", event.message))
        about = view.machines_answering_to(event.about.name)
        named |= {machine.zone for machine in about if machine.zone and not machine.is_foreign}
        for zone in named:
            if event.reason == names.SHIFT_BEGAN:
                zones[zone] = event.last
            elif zone in zones and zones[zone] <= event.last:
                del zones[zone]
    return {zone: since for zone, since in sorted(zones.items())[:20] if view.now - since < _LONGEST_SHIFT}
