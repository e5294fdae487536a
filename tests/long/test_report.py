"""One night, in each format. The page is looked at in a real browser."""

import os
import shutil
from itertools import pairwise

import pytest
from box import Box, reporting
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

from guardrun.store.samples import Sample, SampleWriter
from guardrun.store.state import Store

HOSTILE = "<img src=x onerror=alert(1)> | *a* `b` [c](d) \\| _e_ {{7*7}}"
REPORT = ("--report", "report.xml")


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    box = Box(tmp_path_factory.mktemp("night"))
    box.commit(code="1")
    box.env["GUARDRUN_LANE"] = "shop"
    green = reporting(steady="pass", moody="pass", fixed="skip")
    red = reporting(steady="pass", moody="fail", fixed="fail") + f"echo '\x1b[1m</pre>{HOSTILE}'; exit 1"
    for name, script in (("green", green), (HOSTILE, red)):
        (box.root / "suite").write_text(script)
        box.run("bash $BOX/suite", "--name", name, *REPORT)
    box.write("code", "2")
    box.run(reporting(fixed="pass"), "--name", "edited", *REPORT)
    box.run("echo waiting for the database; hold", "--name", "hung", "--lane", "api", "--stall", "2s")
    box.submit("true", "--name", "later", "--at", "1h")
    yield box
    box.close()


def test_what_needs_attention_comes_first(night):
    text = night.guardrun("report").out

    assert text.startswith("5 runs: 2 passed, 1 failed, 1 without a verdict, 1 queued. 1 flaky test.\nAs of ")
    places = [
        text.index(part)
        for part in ("Failed (1)", "T.moody failed: wrong", "or raise stall", "its --at", "green")
    ]
    assert places == sorted(places)


def test_only_a_test_that_passed_and_failed_on_one_source_is_flaky(night):
    green, red, *_ = night.records()

    assert night.json("report")["flaky"] == [
        {
            "test": "T.moody",
            "head": green["source"]["head"],
            "passed_in": [green["id"]],
            "failed_in": [red["id"]],
        }
    ]


def test_the_table_says_what_each_run_found(box):
    box.commit(code="1")
    box.run("true", "--repeat", "2")
    box.run("echo 2 >code", "--expect-tests", "0", "--report", "auto")
    tokens = MarkdownIt().enable("table").parse(box.guardrun("report", "--format", "markdown").out)
    cells = [after.content for token, after in pairwise(tokens) if token.type == "td_open"]

    assert "2 rounds" in cells[10]
    assert "source_changed" in cells[21]


def test_filters_keep_the_unfinished(night):
    assert [run["name"] for run in night.json("report", "--lane", "api")["runs"]] == ["hung"]
    assert [run["name"] for run in night.json("report", "--since", "0s")["runs"]] == ["later"]


def test_names_stay_text_in_markdown(night):
    tokens = MarkdownIt().enable("table").parse(night.guardrun("report", "--format", "markdown").out)
    cells = [after.children for token, after in pairwise(tokens) if token.type == "td_open"]

    assert len(cells) == 5 * 11
    assert [(part.type, part.content) for part in cells[13]] == [("text", HOSTILE)]


def test_runs_with_one_cause_are_one_entry_and_a_cancelled_one_is_none(box):
    first, second = (box.run(reporting(a="fail"), *REPORT, "--lane", lane)["id"] for lane in ("one", "two"))
    box.run(reporting(b="fail"), *REPORT)
    cancelled = box.submit("true", "--at", "1h")
    box.guardrun("cancel", cancelled)
    attention, _, table = box.guardrun("report").out.partition("All runs")

    assert "3 failed, 1 without a verdict (1 cancelled on purpose)" in attention
    assert (attention.count("T.a failed"), attention.count("T.b failed")) == (1, 1)
    assert attention.index(second) < attention.index(f"1 earlier run ended the same way: {first} (one")
    assert cancelled not in attention
    assert cancelled in table


def test_an_output_that_cannot_be_written_is_refused(night):
    assert "is not a directory that you can write to" in night.refusal("report", "--output", "no/such.html")


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_an_empty_history_is_said_to_be_empty(box, form):
    assert "No runs." in box.guardrun("report", "--format", form).out


@pytest.mark.needs("chromium")
def test_the_page_needs_no_network_fits_a_phone_and_follows_the_theme(night):
    night.guardrun("report", "--output", "night.html")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((night / "night.html").as_uri())

        assert len(requests) == 1
        assert page.locator("img, script").count() == 0
        failed = page.locator("article.fail")
        failed.locator("summary").click()
        assert HOSTILE in failed.locator("h3").inner_text()
        assert failed.locator("pre").inner_text().strip() == f"</pre>{HOSTILE}"
        assert page.locator(".lane h3").all_inner_texts() == ["api", "shop"]
        assert page.locator(".bar").count() == 4
        assert page.locator(".chart").count() == page.locator(".chart .stop").count() == 2

        papers = set()
        for width, scheme in ((1280, "light"), (360, "dark")):
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate("document.documentElement.scrollWidth") == width
            papers.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert len(papers) == 2
        browser.close()


def test_twelve_hours_of_samples_stay_small(box):
    run = Store(box.state).run(box.run("true")["id"])
    writer = SampleWriter(run)
    for second in range(12 * 3600):
        writer.add(Sample(1.8e9 + second, 9 << 30 if second == 40_000 else 1 << 30, 20 << 30, 10 << 30))
    writer.flush()

    assert os.path.getsize(run / "samples") < 100_000
    assert str(9 << 30) in (run / "samples").read_text()
    assert len(box.guardrun("report", "--format", "html").stdout) < 50_000


def test_a_flaky_test_is_listed_once_and_does_not_split_a_cause(box):
    for result in ("flaky", "pass", "flaky"):
        box.run(reporting(broken="fail", moody=result), *REPORT)
    text = box.guardrun("report").out

    assert "2 earlier runs ended the same way" in text
    assert "1 flaky test." in text
    assert len(box.json("report")["flaky"][0]["failed_in"]) == 2


def test_a_pass_that_the_discovered_reports_contradict_needs_attention(box):
    in_mavens_folder = "mkdir -p target/surefire-reports; cd $_; "
    green, red = (box.run(in_mavens_folder + reporting(a=result))["id"] for result in ("pass", "fail"))
    attention = box.guardrun("report").out.partition("All runs")[0]

    assert f"No verdict (1)\n  {red}" in attention
    assert green not in attention
