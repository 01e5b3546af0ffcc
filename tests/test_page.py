"""The HTML report, in headless Chromium."""

import re

import pytest
from playwright.sync_api import sync_playwright

import memkit
from memkit.report import page as pages
from tests.lab import ALL_CONDITIONS, REPOSITORY, cli, imported, tasks, write

MARKUP = '</pre><script>document.title="taken"</script><img src=x onerror="document.title=1">{{ 7*7 }}'


@pytest.fixture
def browse(chromium, tmp_path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)

        def open_report(*studies, **context):
            cli("report", *studies, "--format", "html", "--output", "report.html")
            page, requests = browser.new_page(offline=True, **context), []
            page.on("request", lambda request: requests.append(request.url))
            page.goto((tmp_path / "report.html").as_uri())
            assert requests == [page.url]
            return page

        yield open_report


def test_the_published_study_on_a_phone_in_the_dark_and_in_print(browse):
    page = browse(
        REPOSITORY / "results/smollm2-1.7b", viewport={"width": 360, "height": 740}, color_scheme="dark"
    )
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    marks = page.locator(".grid").first.locator("a.mark")
    assert marks.count() == 72 and set(marks.all_inner_texts()) == {"✓", "✕"}
    titles = list(page.locator("main section > h2").all_inner_texts())
    order = [
        "Ranking",
        "Pass rate against tokens",
        "Every run",
        "Differences from no-memory",
        "Controls",
        "Self-reported",
    ]
    assert [title for title in titles if title in order] == order and titles[-1] == "Rebuild this page"

    marks.first.click()
    shown = page.locator(".run:visible")
    assert {"Prompt", "Helper calls", "Changes", "Check"} < set(shown.locator("h3").all_inner_texts())
    shown.locator(".close").click()
    assert shown.count() == 0

    ground = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(ground) != "rgb(255, 255, 255)"
    page.emulate_media(media="print")
    assert page.evaluate(ground) == "rgb(255, 255, 255)" and page.locator("details table").first.is_visible()


def test_an_agents_text_stays_text(lab, browse):
    write(lab.fixture, {"task/prompt.md": MARKUP})
    lab.run("tee app.txt", name=MARKUP, conditions=ALL_CONDITIONS)
    imported(
        {(MARKUP, MARKUP): "PPP", (MARKUP, "no-memory"): "PPF"},
        "other",
        model=MARKUP,
        tokens=5,
        run_id=MARKUP,
        session_id=lambda row: str(id(row)),
    )
    page = browse(lab.out, "other")
    assert page.locator("script, img").count() == 0 and page.title().startswith(MARKUP)
    page.locator("a.mark").first.click()
    assert f"+{MARKUP}" in page.locator(".run:visible").inner_text()


def test_a_page_of_many_runs_links_to_their_folders(lab, monkeypatch, tmp_path):
    lab.run(agent={"kind": "scripted"}, conditions=ALL_CONDITIONS)
    monkeypatch.setattr(pages, "EMBEDDED_RUNS", 2)
    cli("report", lab.out, "--format", "html", "--output", "site/report.html")
    text = (tmp_path / "site/report.html").read_text()
    assert [
        (tmp_path / "site" / link / "prompt.md").exists() for link in re.findall('href="([^#].*?)"', text)
    ] == [True] * 3
    assert (
        "CALIBRATION" in text
        and "Calibration only: no verdict on memory" in text
        and str(tmp_path) not in text
    )


def test_no_chart_is_drawn_from_unknown_tokens():
    text = memkit.render_report(memkit.build_report(imported(tasks(2, "FFF", "PPP"))), "html")
    assert "Pass rate against" not in text and 'class="scatter"' not in text
