import pytest

from healer.offline.demo import demo_snapshot
from healer.plan.result import PassResult
from healer.policy_loader import default_policy
from healer.report.html import render_history, render_html
from tests.browser.chromium import Chromium
from tests.lab.clock import wait_until
from tests.unit.clusters import plan_of
from tests.unit.test_history import a_week

BACKGROUND = "getComputedStyle(document.body).backgroundColor"
TEXT = "document.body.innerText"  # only what is shown


@pytest.mark.browser
def test_the_page_renders_and_its_findings_open(tmp_path):
    page = tmp_path / "report.html"
    page.write_text(
        render_html([PassResult.of_dry_run(plan_of(demo_snapshot(every_rule=True), default_policy()))]),
        encoding="utf-8",
    )
    with Chromium(tmp_path / "profile") as browser:
        browser.look(1200, 800, "light")
        browser.open(page)
        assert browser.ask(BACKGROUND) == "rgb(245, 246, 248)"  # so the page's policy lets its style sheet in
        assert "shop/orders-db-0 is down. Its instance is terminated; it holds 10 pods and 1 volume" in browser.ask(
            TEXT
        )
        assert (
            browser.ask(TEXT).index("Pods are down")
            < browser.ask(TEXT).index("These need you")
            < browser.ask(TEXT).index("healer can repair these")
        )
        assert "--crd-file" not in browser.ask(TEXT)

        browser.click(".findings ~ .findings summary")
        wait_until(lambda: "--crd-file" in browser.ask(TEXT), what="the first finding to open")

        assert "taint-out-of-service" not in browser.ask(TEXT)
        browser.click("a.cell[title^='ip-192-0-2-7.']")
        wait_until(lambda: "taint-out-of-service" in browser.ask(TEXT), what="the ghost's finding to open")

        assert "DoNotDisrupt" not in browser.ask(TEXT)
        browser.click("a.cell[title^='ip-203-0-113-25.']")
        wait_until(lambda: "DoNotDisrupt" in browser.ask(TEXT), what="the cell's finding to open")

        browser.look(360, 740, "dark")
        assert browser.ask(BACKGROUND) == "rgb(14, 17, 23)"
        assert browser.ask("document.documentElement.scrollWidth") == 360

    requests = [each["params"]["request"]["url"] for each in browser.events if "request" in each.get("params", {})]
    assert [url for url in requests if not url.startswith("data:")] == [page.as_uri()]
    assert [each["params"]["entry"]["text"] for each in browser.events if each.get("method") == "Log.entryAdded"] == []


@pytest.mark.browser
def test_the_history_draws_its_plots_and_fits_a_phone(tmp_path):
    page = tmp_path / "history.html"
    page.write_text(render_history([a_week(), a_week(cluster="edge")], is_fleet=True), encoding="utf-8")
    bars = "[...document.querySelectorAll('.plot')[1].querySelectorAll('rect:not(.unwatched)')]"

    with Chromium(tmp_path / "profile") as browser:
        browser.look(1200, 800, "light")
        browser.open(page)
        assert browser.ask(f"{bars}.every(bar => bar.getBoundingClientRect().height > 1)")
        assert browser.ask(f"new Set({bars}.map(bar => getComputedStyle(bar).fill)).size") == 4
        assert browser.ask(f"{bars}.reduce((sum, bar) => sum + parseInt(bar.textContent.split(': ')[1]), 0)") == 150
        assert "healer was not watching" in browser.ask(TEXT)
        browser.look(360, 740, "dark")
        assert browser.ask("document.documentElement.scrollWidth") == 360

    assert [each["params"]["entry"]["text"] for each in browser.events if each.get("method") == "Log.entryAdded"] == []
