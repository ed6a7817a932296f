import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from healer.errors import StateError
from healer.model.departures import Departure, Span
from healer.model.history import Day, Episode, History
from healer.model.instances import InstanceState
from healer.model.objects import Ref
from healer.model.repairs import Ending
from healer.model.snapshot import Cluster, Past, Standpoint
from healer.report import history_markdown, history_wording, html
from healer.report.history import build_history
from healer.state.episodes import with_repairs, with_would_haves
from healer.store.history import decode_history, encode_history
from tests.unit.clusters import NOW, ago, among_healthy, disruption, karpenter, plan_of, sketches, snapshot_of
from tests.unit.test_pages import HOSTILE, Page

VERSION_1 = (Path(__file__).parents[1] / "fixtures" / "history-v1.json").read_text()
GHOST = {"ready": "Unknown", "state": InstanceState.GONE}


def stored(text):
    return decode_history({"metadata": {"namespace": "healer"}, "data": {"history.json": text}})


def report_of(history, name=None, watched=(), **fields):
    plan = plan_of(among_healthy({}, **fields))
    return build_history(
        history, watched, plan.view, plan.policy, name, Span(plan.view.now - timedelta(days=7), plan.view.now)
    )


def a_week(text="shop/db-0", cluster="prod"):
    """With a gap, repairs, and departures of several causes."""
    repair = disruption("i-1", "3h", pods=(text,), pods_down=2, down_since=ago("3h"), machine="i-1", asked_by=text)
    history = with_repairs(
        recorded(History(), (2, GHOST), (9, {})), [replace(repair, ending=Ending.HEALED, ended=ago("2h53m"))], NOW
    )
    causes = ("Underutilized", "Empty", "Underutilized", "SpotInterruption", "Drifted")
    left = tuple(
        Departure(
            id=str(n), node=f"ip-10-0-0-{n}", pool="web", ended=ago(f"{n * n % 97}h"), cause=causes[n % 5], pods=(text,)
        )
        for n in range(150)
    )
    watched = (Span(ago("5d"), ago("4d2h")), Span(ago("4d1h"), NOW))
    return report_of(
        history,
        None,
        watched,
        past=Past(departures=left, departures_since=ago("5d")),
        controllers=(karpenter(cluster=cluster),),
        cluster=Cluster(context=cluster),
        standpoint=Standpoint(is_dry_run=False),
    )


def recorded(history, *groups):
    plan = plan_of(snapshot_of(sketches(*groups)))
    return with_would_haves(history, plan.decisions, NOW)


def test_a_version_1_history_opens_whole():
    history = stored(VERSION_1)
    assert json.loads(encode_history(history)) == json.loads(VERSION_1)
    report = report_of(history, now=datetime(2026, 6, 7, tzinfo=UTC))
    assert (report.totals.pods_freed, report.suggestions[0].after) == (10, "30m")


@pytest.mark.parametrize(("text", "error"), [("", "damaged"), ("[]", "damaged"), ('{"version": 2}', "Upgrade")])
def test_a_history_that_cannot_be_read_is_not_taken_for_an_empty_one(text, error):
    with pytest.raises(StateError, match=error):
        stored(text)


def test_a_storm_of_ghosts_pushes_out_no_disruption_and_is_counted_once():
    history = recorded(History(), (1, {"ready": "Unknown"}), (9, {}))
    for _ in range(2):
        before, history = history, recorded(history, (10, {}), (900, GHOST))
    assert [each.rule for each in history.episodes if each.disrupts] == ["not-ready-node"]
    assert len(encode_history(history)) < 900_000
    assert history.days == before.days


def test_daily_totals_are_kept_for_90_days():
    days = {(NOW - timedelta(days=age)).date().isoformat(): Day(repairs=1) for age in (89, 91)}
    assert sum(day.repairs for day in recorded(replace(History(), days=days), (1, {})).days.values()) == 1


def test_a_repair_that_is_filed_twice_is_one_episode_and_counts_once():
    begun = disruption("i-1", "5m", pods_held=2)
    healed, history = replace(begun, ending=Ending.HEALED, ended=NOW), History()
    for repair in (begun, begun, healed, healed):
        history = with_repairs(history, [repair], NOW)
    assert [each.ending for each in history.episodes] == ["healed"]
    assert [(day.repairs, day.pods_freed) for day in history.days.values()] == [(1, 2)]


@pytest.mark.parametrize(("ghosts", "is_capped"), [(20, False), (500, True)])
def test_totals_say_when_they_are_capped(ghosts, is_capped):
    report = report_of(recorded(History(), (9, {}), (ghosts, GHOST)))
    assert (report.totals.would_have_acted, report.totals.is_capped) == (ghosts, is_capped)
    assert ("capped" in history_markdown.render_history([report], is_fleet=False)) == is_capped


def test_with_a_name_it_speaks_of_that_name_alone():
    history = recorded(History(), (2, GHOST), (9, {}))
    assert [report_of(history, name).totals.would_have_acted for name in (None, "node-0-0", "other")] == [2, 1, 0]


@pytest.mark.parametrize("render", [history_markdown.render_history, html.render_history])
def test_a_document_has_what_a_change_board_asks_for(render):
    text = render([a_week()], is_fleet=False)
    wanted = ("history of prod", "This installation heals", "watched for 4d23h of these 7d", "held for 14 minutes")
    wanted += ("not-ready-node heals after 20m", "would have acted 2 times", "150 nodes were removed", "in each 6h")
    assert [each for each in wanted if each not in text] == [] and "```" not in text and "<pre" not in text
    assert "2 clusters" in render([a_week(), a_week(cluster="edge")], is_fleet=True)


@pytest.mark.parametrize("text", HOSTILE)
def test_users_text_stays_text_in_the_documents(text):
    def tags(report):
        ticket = (
            MarkdownIt("commonmark").enable("table").render(history_markdown.render_history([report], is_fleet=False))
        )
        pages = (html.render_history([report], is_fleet=False), ticket)
        return [[tag for tag, _ in Page(page).tags if tag != "code"] for page in pages]

    assert tags(a_week(text)) == tags(a_week())


@pytest.mark.parametrize(
    ("pods_down", "advice"),
    [
        (0, "`after: 25m` and `heldAfter: 5m` for that rule. Set both"),
        (1, "`after: 25m` and `heldAfter: 25m` for that rule. A pod that is down then waits 25m, and no longer 5m."),
    ],
)
def test_a_suggested_wait_says_what_becomes_of_the_wait_for_a_held_pod(pods_down, advice):
    times = {"began": ago("1h"), "due": ago("40m"), "ended": ago("38m"), "ending": Ending.RECOVERED}
    episode = Episode(
        rule="not-ready-node",
        object=Ref("Node", "a"),
        key="a",
        disrupts=True,
        actions=("cordon",),
        pods_down=pods_down,
        **times,
    )
    report = report_of(History(episodes=(episode,), days={"2026-06-03": Day()}))
    assert advice in " ".join(history_wording.deeds(report))
