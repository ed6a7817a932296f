"""What gives way when a list or a file is too large, and what never does."""

import asyncio
import gzip
import io
import json
import resource
import subprocess
import sys
import tarfile
import tracemalloc
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from healer.errors import InputError, StateError
from healer.execute.config_maps import within_its_bound
from healer.kube import records, sources
from healer.kube.cache import Watch
from healer.kube.kubeconfig import find_login
from healer.kube.pages import Page, pages_in
from healer.kube.shelf import Shelf, TooLargeError
from healer.model import names, stores
from healer.model.instances import InstanceState
from healer.model.objects import Event, Ref, Term
from healer.model.scheduling import PendingPod, Placement, count_of
from healer.offline.files import read_files
from healer.policy import windows
from healer.policy.values import DAYS
from healer.policy.windows import Window
from tests.lab import objects
from tests.lab.command import HEALER
from tests.lab.long_names import longest, longest_pod
from tests.unit.clusters import NOW, SICK, among_healthy, plan_of, pool_with


def waiting(number, **fields):
    usual = {"since": NOW - timedelta(hours=9) + timedelta(seconds=number), "namespace": longest("batch", 63)}
    return PendingPod(name=longest(number), uid=str(number), **usual | fields)


def shelf_of(resource, records):
    shelf = Shelf(resource.bound, resource.path)
    for number, record in enumerate(records):
        shelf.put(number, record)
    return shelf


def test_in_a_flood_of_pods_the_count_the_oldest_and_the_odd_ones_stay():
    pinned = Placement(((Term(names.HOSTNAME_LABEL, "In", ("node",)),),))
    odd = [waiting(15_000, requests="gpu=8"), waiting(15_001, volume_claims=("data",))]
    odd += [waiting(15_002, volume_claims=("data",)), waiting(15_003, placement=pinned)]
    shelf = shelf_of(sources.PENDING, [*map(waiting, reversed(range(15_000))), *odd])
    kept = shelf.records()
    assert (count_of(kept), len(kept) + shelf.left_out) == (15_004, 15_004)
    assert len(kept) < 11_000
    assert {"0", *(pod.uid for pod in odd)} <= {pod.uid for pod in kept}

    assert not shelf.could_show_more
    for number in range(4000, 15_000):  # the oldest get their nodes
        shelf.remove(number)
    assert (shelf.left_out, shelf.could_show_more) == (4000, True)


def test_a_flood_of_pods_that_all_differ_hides_no_other_namespace():
    flood = [waiting(number, requests=f"cpu={number}m") for number in range(15_000)]
    others = [waiting(20_000 + number, namespace=longest("shop", 63), requests=f"cpu={number}") for number in range(50)]
    shelf = shelf_of(sources.PENDING, [*others, *flood])
    assert {flood[0], *others} <= set(shelf.records())


def test_a_list_within_its_room_is_kept_whole():
    pods = [waiting(number) for number in range(5000)]
    shelf = shelf_of(sources.PENDING, pods)
    assert (shelf.records(), shelf.left_out, shelf.could_show_more) == (pods, 0, False)


def bytes_held_by(make):
    tracemalloc.start()
    try:
        return make(), tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def test_the_loop_holds_no_more_of_pods_with_the_longest_names_than_their_room():
    pods = [objects.pending_pod(longest(number), namespace=longest("batch", 63)) for number in range(7500)]
    page = Page([msgspec.Raw(json.dumps(pod)) for pod in pods])
    watch = Watch(SimpleNamespace(interval=60), sources.PENDING, "pods", {}, None)
    _, held = bytes_held_by(lambda: asyncio.run(watch.objects.add(page)))
    assert len(watch.objects.listing().items) == len(pods)
    assert held < sources.PENDING.bound.detail.room


def test_a_plan_holds_one_copy_of_each_waiting_pods_name():
    pods = tuple(waiting(number) for number in range(5000))
    snapshot = among_healthy({}, pending_pods=pods, pools=pool_with())
    plan, held = bytes_held_by(lambda: plan_of(snapshot))
    assert [len(each.down) for each in plan.decisions] == [len(pods)]
    assert held < 1.75 * len(pods) * sys.getsizeof(pods[0].full_name)


def said(number, reason="FailedScheduling", kind="Pod", length=10_000):
    at = NOW + timedelta(seconds=number)
    about = Ref(kind, longest_pod(number))
    return Event(about=about, reason=reason, message=f"{number:<{length}}", first=at, last=at, warning=True)


def test_in_a_flood_of_events_those_of_guards_and_of_pods_that_still_wait_stay():
    first = [said(0, names.REBOOTED, "Node"), said(1, "InsufficientCapacityError", "NodeClaim"), said(2)]
    shelf = Shelf(sources.EVENTS.bound, "events")
    shelf.is_wanted = lambda event: event == first[2]
    for event in (*first, *map(said, range(3, 5000))):
        shelf.put(event.about, event)
    kept = shelf.records()
    assert len(kept) < 800
    assert {*first, said(4999)} <= set(kept)


def test_a_list_of_which_nothing_may_give_way_is_refused_past_its_limit():
    with pytest.raises(TooLargeError, match="/api/v1/events goes past its limit of 32 MiB"):
        shelf_of(sources.EVENTS, (said(number, kind="NodeClaim") for number in range(10**9)))


@pytest.mark.parametrize("chunk", [7_001, 300_000, 10**7])
def test_a_long_answer_is_read_in_pages_wherever_it_is_cut(chunk):
    decoy = {"text": ',{"metadata":' * 200, "list": [{"metadata": {}}, {"metadata": {}}]}
    items = [
        {"metadata": {"name": str(number)}, "spec": decoy if number % 3 == 0 else "x" * 3000} for number in range(1500)
    ]
    text = json.dumps({"metadata": {"resourceVersion": "7"}, "items": items}, separators=(",", ":")).encode()

    async def chunks():
        for start in range(0, len(text), chunk):
            yield text[start : start + chunk]

    async def read():
        return [page async for page in pages_in(chunks(), "pods")]

    pages = asyncio.run(read())
    assert [json.loads(bytes(raw)) for page in pages for raw in page.items] == items
    assert pages[0].metadata.revision == "7"
    assert chunk > len(text) or len(pages) > 2


def archive_of(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for number, data in enumerate(members):
            member = tarfile.TarInfo(f"{number}.json.gz")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def test_what_is_packed_inside_an_archive_takes_from_its_room(tmp_path):
    path = tmp_path / "dump.tgz"
    path.write_bytes(archive_of([gzip.compress(b" " * 9_000_000)] * 400))
    with pytest.raises(InputError, match=r"dump\.tgz.* goes past the limit of 20 MB"):
        list(read_files([str(path)], []))
    path.write_bytes(archive_of([gzip.compress(b"{}")] * 400))
    assert len(list(read_files([str(path)], []))) == 400


def test_a_kubeconfig_of_three_gigabytes_is_refused_unread(tmp_path):
    with (path := tmp_path / "config").open("wb") as file:
        file.truncate(3 * 10**9)
    with pytest.raises(InputError, match="larger than 20 MB"):
        find_login(str(path), None, tmp_path)


_CLOCKS = st.builds("{:02}:{:02}".format, st.sampled_from([0, 1, 2, 3, 23]), st.sampled_from([0, 7, 30, 59]))
_CHANGES = {"Europe/Berlin": (3, 29), "America/New_York": (11, 1), "Australia/Lord_Howe": (10, 4), "UTC": (1, 1)}


@given(
    st.sampled_from(sorted(_CHANGES)), st.lists(_CLOCKS, min_size=2, max_size=2, unique=True), st.integers(-900, 600)
)
def test_the_next_opening_is_the_first_open_minute_also_around_a_clock_change(zone, clocks, minutes):
    window = Window.model_validate({"days": [DAYS[6]], "from": clocks[0], "to": clocks[1], "timezone": zone})
    now = datetime(2026, *_CHANGES[zone], tzinfo=UTC) + timedelta(minutes=minutes)
    every_minute = (now + timedelta(minutes=number) for number in range(1, 15 * 24 * 60))
    assert windows.next_opening((window,), now) == next(at for at in every_minute if windows.is_open([window], at))


def test_a_thousand_windows_are_each_tried_a_few_times(monkeypatch):
    tries = []
    monkeypatch.setattr(windows, "_contains", lambda *args, real=windows._contains: tries.append(1) or real(*args))
    starts = (f"{number // 60:02}:{number % 60:02}" for number in range(1000))
    many = tuple(Window.model_validate({"days": [DAYS[6]], "from": start, "to": "23:00"}) for start in starts)
    assert windows.next_opening(many, datetime(2026, 6, 1, tzinfo=UTC)) == datetime(2026, 6, 7, tzinfo=UTC)
    assert len(tries) < 10_000


@pytest.mark.parametrize(
    ("ready", "ahead", "is_blocked"), [("Unknown", 7200, False), ("Unknown", 30, True), ("False", 7200, True)]
)
def test_a_lease_from_a_fast_clock_keeps_a_ghost_only_while_its_kubelet_could_be_alive(ready, ahead, is_blocked):
    snapshot = among_healthy(SICK | {"ready": ready, "state": InstanceState.GONE})
    (ghost,) = (node for node in snapshot.nodes if not node.is_ready)
    snapshot = replace(snapshot, heartbeats=snapshot.heartbeats | {ghost.name: NOW + timedelta(seconds=ahead)})
    (decision,) = plan_of(snapshot).decisions
    assert str(decision.reason or decision.outcome) == ("KubeletAlive" if is_blocked else "planned")


@pytest.mark.parametrize("store", stores.ALL)
def test_no_config_map_is_written_past_its_stores_bound(store):
    def body(size):
        return {"metadata": {"name": "x"}, "data": {"a": "é" * (size // 4)}, "binaryData": {"b": "A" * (size // 2)}}

    assert within_its_bound(store, body(store.most_bytes))
    with pytest.raises(StateError, match="would pass its limit"):
        within_its_bound(store, body(store.most_bytes + 4))


def test_the_texts_of_dropped_events_are_freed():
    def read(numbers):
        for number in numbers:
            about = {"kind": "Pod", "name": longest(number), "namespace": "default"}
            event = objects.event(longest(number, 128), about, longest(number, 1000), source=longest(number))
            records.event(json.dumps(event).encode())

    read(range(3000))
    tracemalloc.start()
    try:
        read(range(3000, 6000))
        full = tracemalloc.get_traced_memory()[0]
        read(range(6000, 12_000))
        assert tracemalloc.get_traced_memory()[0] < full * 1.2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("what", ["archive", "kubeconfig", "policy"])
def test_a_file_past_its_limit_is_refused_by_a_process_with_little_memory_and_time(tmp_path, what):
    path = tmp_path / what
    with path.open("wb") as file:
        file.truncate(3_000_000_000)
    if what == "archive":
        path.write_bytes(gzip.compress(bytes(10_000_000)) * 300)

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    flag = "--from" if what == "archive" else f"--{what}"
    done = subprocess.run([HEALER, "report", flag, path], capture_output=True, text=True, env={}, preexec_fn=cap)
    assert (done.returncode, " MB" in done.stderr) == (2, True), done.stderr
