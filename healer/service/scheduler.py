"""When the next pass starts: after the interval, or as soon as a NotReady node could count as a ghost."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from datetime import datetime, timedelta

from healer.model.hosts import HEARTBEAT_LASTS
from healer.model.objects import Node
from healer.model.reasons import Reason
from healer.plan.result import PassResult
from healer.policy.schema import Policy
from healer.rules import RULES

# However many nodes change, early passes come three at once at most, and then one in ten seconds.
_EARLY_BURST = 3.0
_EARLY_EVERY = 10.0
_GATHERING = 1.0  # nodes tend to fail together
# A ghost's `after` may pass while the cluster is read. Only a share of the last read, in case the next is quicker.
_HEAD_START = 0.75
_LONGEST_HEAD_START = timedelta(seconds=10)
_ANY_NODE = "*"
_MOST_REMOVED = 1000
_SHUTS_DOWN_WITHIN = timedelta(minutes=5)


def urgent_after(policy: Policy, node: Node) -> timedelta:
    return min(policy.by_rule[name].settings_for(node.labels).after for name, rule in RULES.items() if rule.is_urgent)


class PassScheduler:
    def __init__(
        self,
        when: Callable[[datetime], float],
        policy: Callable[[], Policy],
        removed: dict[str, Node] | None,
        early_every: float = _EARLY_EVERY,
        gathering: float = _GATHERING,
    ) -> None:
        self._when, self._policy, self._early_every, self._gathering = when, policy, early_every, gathering
        self._follows_removals, self.removed = removed is not None, {} if removed is None else removed
        self._looked_into: list[Node] = []
        self._alarms: dict[str, float] = {}
        self._not_ready: dict[str, datetime] = {}
        self._head_start = timedelta(0)
        self._changed = asyncio.Event()
        self._allowance, self._allowance_at = _EARLY_BURST, time.monotonic()

    def node_changed(self, node: Node, is_gone: bool) -> None:
        ready = node.condition("Ready")
        if is_gone or node.is_foreign or ready is None or ready.status == "True":
            self._alarms.pop(node.uid, None)
            self._not_ready.pop(node.uid, None)
            # It may have left pods and volumes behind, for the next pass to look into.
            if is_gone and self._follows_removals and not node.is_foreign and not node.is_ready:
                self.removed[node.name] = node
                self._set(node.uid, 0.0)
            return
        since = ready.since or node.created
        is_booting = ready.status == "False" and since - node.created < timedelta(seconds=1)
        if not is_booting and self._not_ready.get(node.uid) != since:
            self._not_ready[node.uid] = since
            self._set(node.uid, self._when(since + urgent_after(self._policy(), node) - self._head_start))

    def wake(self) -> None:
        self._not_ready.clear()  # their removal may have gone unseen
        self._set(_ANY_NODE, 0.0)

    def pass_begins(self) -> None:
        now, self._looked_into = time.monotonic(), list(self.removed.values())
        self._alarms = {uid: alarm for uid, alarm in self._alarms.items() if alarm > now}

    def pass_ended(self, result: PassResult) -> None:
        snapshot = result.plan.view.snapshot
        self._head_start = min((snapshot.latest - snapshot.now) * _HEAD_START, _LONGEST_HEAD_START)
        for seen in self._looked_into if result.is_complete else self._looked_into[:-_MOST_REMOVED]:
            if self.removed.get(seen.name) is seen:
                del self.removed[seen.name]
        for host in result.plan.view.hosts:
            # The cloud announces nothing when a machine has finished shutting down.
            is_awaited = host.is_ending and not host.kubelet_alive and (host.workloads or host.volumes)
            if is_awaited and snapshot.now - host.last_sign_of_life < _SHUTS_DOWN_WITHIN:
                self._set(host.key, time.monotonic() + self._early_every)
        for decision in result.decisions:
            node, rule = decision.finding.object, RULES.get(decision.finding.rule)
            if rule is None or not rule.is_urgent:
                continue
            heartbeat = snapshot.heartbeats.get(node.name)
            is_vetoed = decision.blocker is not None and decision.blocker.reason is Reason.KUBELET_ALIVE
            if is_vetoed and heartbeat and node.uid in self._not_ready:
                if (lapse := heartbeat + HEARTBEAT_LASTS + timedelta(seconds=1)) > snapshot.now:
                    self._set(node.uid, self._when(lapse))
            elif decision.due:
                self._set(node.uid or node.name, self._when(decision.due - self._head_start))

    async def sleep(self, seconds: float, rest: float) -> bool:
        """Whether an alarm ended it.

        `rest` is the least that an early pass waits, so that a large cluster's passes do not run back to back.
        """
        began = time.monotonic()
        while True:
            self._changed.clear()
            now = time.monotonic()
            allowance = min(_EARLY_BURST, self._allowance + (now - self._allowance_at) / self._early_every)
            alarm = min(self._alarms.values(), default=began + seconds) + self._gathering
            early = max(alarm, began + rest, now + (1 - allowance) * self._early_every)
            if now >= began + seconds:
                return any(each <= now for each in self._alarms.values())
            if now >= early:
                self._allowance, self._allowance_at = allowance - 1, now
                return True
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), min(early, began + seconds) - now)

    def _set(self, uid: str, alarm: float) -> None:
        self._alarms[uid] = max(alarm, time.monotonic())
        self._changed.set()
