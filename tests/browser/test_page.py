import pytest

from healer.offline.demo import demo_snapshot
from healer.plan.result import PassResult
from healer.policy_loader import default_policy
from healer.report.html import render_html
from tests.browser.chromium import Chromium
from tests.lab.clock import wait_until
from tests.unit.clusters import plan_of

BACKGROUND = "getComputedStyle(document.body).backgroundColor"
TEXT = "document.body.innerText"  # only what is shown


@pytest.mark.browser
def test_the_page_renders_and_its_findings_open(tmp_path):
    page = tmp_path / "report.html"
    page.write_text(render_html([PassResult.of_dry_run(plan_of(demo_snapshot(), default_policy()))]), encoding="utf-8")
    with Chromium(tmp_path / "profile") as browser:
        browser.look(1200, 800, "light")
        browser.open(page)
        assert browser.ask(BACKGROUND) == "rgb(245, 246, 248)"  # so the page's policy lets its style sheet in
        assert "it holds 10 pods and 1 volume" in browser.ask(TEXT)
        assert browser.ask(TEXT).index("Needs a person") < browser.ask(TEXT).index("healer repairs these")
        assert "kubectl" not in browser.ask(TEXT)

        browser.click("summary")
        wait_until(lambda: "kubectl" in browser.ask(TEXT), what="the first finding to open")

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
