import base64
import dataclasses
import hashlib
import io
import re
from collections import Counter
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from healer.model import names
from healer.model.findings import Outcome
from healer.model.instances import InstanceState
from healer.model.snapshot import Cluster, Kind, Snapshot, Source
from healer.model.state import Breaker, Pause, State
from healer.offline.demo import demo_snapshot
from healer.plan.result import PassResult
from healer.policy_loader import default_policy
from healer.report.build import build_report
from healer.report.cluster_map import LEGEND, Health, map_cluster
from healer.report.html import render_html
from healer.report.markdown import render_markdown
from healer.report.screen import Screen
from healer.report.table import print_report
from tests.fixtures.dumps.demo_story import crowd
from tests.unit.clusters import plan_of, sketches, snapshot_of

DEMO = demo_snapshot(every_rule=True)
UNREACHABLE = Snapshot(
    now=DEMO.now,
    cluster=Cluster(context="edge"),
    sources=(Source("kubernetes", False, "no answer"),),
    unreadable=frozenset(Kind),
)
HOSTILE = [
    '<script>alert(1)</script>"><img src=x onerror=alert(1)>',
    "[click](https://evil.example) ![x](//evil.example/x.png) <https://evil.example>",
    "**bold** _it_ ~~gone~~ &lt; \\",
    "` <b>x</b> `` a`b``c` \\`<i>`",
    "a | b \\| `c | <b>`",
    "line\n\n# heading\n- item\r\n```",
    "# heading",
    "- item",
    "12. item",
    "> quote",
    "\x1b[31m\u202e{{ 7 * 7 }}",
]


class Page(HTMLParser):
    def __init__(self, html: str):
        super().__init__()
        self.tags: list[tuple[str, dict]] = []
        self.text = ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def values(self, attribute: str) -> list[str]:
        return [attrs[attribute] for _, attrs in self.tags if attribute in attrs]

    @property
    def shape(self) -> list:
        """Commands are set as code, which is still text."""
        return [(tag, sorted(attrs)) for tag, attrs in self.tags if tag != "code"]


def result(snapshot: Snapshot) -> PassResult:
    return PassResult.of_dry_run(plan_of(snapshot, default_policy()))


def html(*snapshots: Snapshot) -> str:
    return render_html([result(each) for each in snapshots])


def markdown(*snapshots: Snapshot) -> str:
    return render_markdown([build_report(result(each)) for each in snapshots])


def rendered_markdown(*snapshots: Snapshot) -> str:
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown(*snapshots))


def saying(text: str) -> Snapshot:
    """A ghost, with that text wherever a cluster or a cloud can put some."""
    node = DEMO.nodes[0]
    labels = {names.POOL_LABEL: text, names.ZONE_LABEL: text}
    conditions = (replace(node.conditions[0], message=text),)
    return Snapshot(
        read=frozenset(Kind),
        now=DEMO.now,
        cluster=Cluster(text, None, text),
        sources=(Source(text, False, text),),
        warnings=(text,),
        nodes=(replace(node, name=text, labels=labels, conditions=conditions, finalizers=(text,)),),
        claims=DEMO.claims[:1],
        views=DEMO.views,
        lookups=DEMO.lookups,
        attachments=(replace(DEMO.attachments[1], name=text, volume=text, error=text),),
        state=State(pause=Pause(reason=text, by=text, at=DEMO.now)),
    )


@pytest.mark.parametrize("render", [html, rendered_markdown])
@pytest.mark.parametrize("text", HOSTILE)
def test_text_from_the_cluster_stays_text(render, text):
    page = Page(render(saying(text), UNREACHABLE))
    assert page.shape == Page(render(saying("harmless"), UNREACHABLE)).shape
    assert not {"\x1b", "\u202e"} & set(page.text)
    if text.isprintable() and "`" not in text:
        assert f"Paused by {text}: {text}" in page.text


def test_markdown_sets_links_and_mentions_as_code():
    assert "see `https://evil.example/a` and `@everyone`" in markdown(
        saying("see https://evil.example/a and @everyone")
    )


def test_the_page_asks_for_nothing_and_allows_only_its_own_style():
    text = html(DEMO)
    page, style = Page(text), re.search(r"<style>(.*)</style>", text, re.DOTALL)[1]
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    assert page.values("content")[0].startswith(f"default-src 'none'; style-src 'sha256-{digest}';")
    assert [link for link in page.values("href") if not link.startswith("#")] == ["data:,"]
    assert page.values("src") + page.values("style") + re.findall(r"<script|url\(|@import", text) == []


def test_every_link_has_one_target_also_in_a_fleet():
    page = Page(html(DEMO, UNREACHABLE, DEMO))
    targets, links = Counter(page.values("id")), [link[1:] for link in page.values("href") if link.startswith("#")]
    assert len(links) == 3 + 2 * (11 + 5)  # the clusters, and in each demo its machines and pools with findings
    assert {targets[link] for link in links} == {1}


def test_errors_and_brakes_come_before_the_findings():
    state = State(
        pause=Pause(reason="upgrade", by="ana", at=DEMO.now),
        breakers={"pool spot": Breaker(cause="none is Ready", opened=DEMO.now)},
    )
    snapshot = replace(DEMO, sources=(Source("aws/eu-west-1", False, "denied"),), state=state)
    parts = [
        "Incomplete. 6 pods are down",
        "aws/eu-west-1: denied",
        "Paused by ana",
        "open for pool spot",
        "holds 10 pods",
    ]
    for text in (Page(html(snapshot)).text, markdown(snapshot)):
        assert sorted(parts, key=text.index) == parts


def test_every_finding_on_the_page_ends_with_the_next_thing():
    endings = re.findall(r'<dd class="next">(.+)</dd>\s*</dl>\s*</div>\s*</details>', html(DEMO))
    assert len(endings) == 23
    assert any("<code>healer heal i-0937438baa62e7088</code>" in each for each in endings)


def test_the_map_places_each_machine_by_pool_zone_and_state():
    view = map_cluster(result(DEMO))
    assert view.zones == ["us-east-1a", "us-east-1b", "us-east-1c"]
    sizes = {row.pool: row.size for row in view.rows}
    assert sizes == {"arm": 0, "batch": 4, "general": 8, "gpu": 2, "spot": 8, "not Karpenter's": 2}
    assert view.tally == {"gone": 2, "not-ready": 2, "no-node": 2, "flagged": 5, "ready": 13}
    ghost = view.rows[4].zones["us-east-1a"][0]
    assert (ghost.name, ghost.health, ghost.finding) == ("ip-192-0-2-7.ec2.internal", Health.GONE, 1)
    assert len({LEGEND[health][0] for health in Health}) == len(Health)


def test_the_map_shows_what_was_healed_and_leaves_out_other_clusters():
    theirs = {key: replace(machine, clusters=("staging",)) for key, machine in DEMO.listing.items()}
    before = result(replace(DEMO, listing=theirs))
    healed = dataclasses.replace(before.decisions[0], outcome=Outcome.HEALED)
    tally = map_cluster(dataclasses.replace(before, decisions=(healed, *before.decisions[1:]))).tally
    assert (tally[Health.HEALED], tally[Health.GONE], tally[Health.NO_NODE]) == (1, 1, 1)


def test_a_large_cluster_gives_a_small_page_and_a_ticket_that_fits():
    snapshot = crowd(1979)
    page, ticket = html(snapshot), markdown(snapshot)
    assert page.count('class="cell ') == 2003
    assert len(page) < 400_000
    assert " Nodes" in ticket and "capacitybuffers" in ticket  # folded, so that nothing is cut off
    assert len(ticket) < 65_000


def test_markdown_for_one_cluster():
    text = markdown(DEMO)
    assert text.startswith("# prod: 6 pods are down. healer can repair 3 things, 18 need you, and 2 are waiting.\n")
    assert text.index("### ghost-node: `Node/ip-192-0-2-7.ec2.internal`\n") < text.index("## These need you\n")
    assert "2. taint-out-of-service `Node/ip-192-0-2-7.ec2.internal`: planned\n" in text
    assert "**Next:** Remove the annotation, or set ignorePodProtection for this rule.\n" in text


def test_a_fleet_starts_with_its_overview():
    assert markdown(UNREACHABLE, DEMO).splitlines()[:5] == [
        "# healer: 2 clusters",
        "",
        "| Cluster | Karpenter | Nodes | Findings | Concerns |",
        "| --- | --- | --- | --- | --- |",
        "| edge | unknown | 0 | unknown | incomplete |",
    ]
    text = Page(html(UNREACHABLE, DEMO)).text
    assert text.index("lacks capacitybuffers") < text.index("no answer") < text.index("holds 10 pods")


def test_a_storm_fits_a_screen_with_what_needs_a_person_first():
    ghost = {"ready": "Unknown", "state": InstanceState.GONE}
    ghosts = [(20, ghost | {"pool": pool, "zone": zone}) for pool in ("spot", "batch") for zone in "abc"]
    storm = snapshot_of(sketches(*ghosts, (1, {"ready": "Unknown", "protected": True}), (30, {})))
    print_report(Screen(drawn := io.StringIO()), build_report(result(storm)), map_cluster(result(storm)))
    assert len(drawn.getvalue().splitlines()) <= 50
    for text in (drawn.getvalue(), markdown(storm), Page(html(storm)).text):
        assert text.index("These need you") < text.index("do-not-disrupt protects") < text.index("120 Nodes")
        assert "spot 60" in text
