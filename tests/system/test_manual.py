"""The manual's commands work, and its tables are true."""

import re
import sys

from box import PROJECT, reporting
from pages import blocks, page
from shelf import request_for

from guardrun import Live, codec
from guardrun.config.settings import DECLARED
from guardrun.model import DoubtKind, Reason, WaitKind


def test_a_script_that_wraps_itself_runs_once(box):
    [lines] = blocks(page("docs/recipes.md"), "bash")
    box.write("test.bash", f'#!/bin/bash\n{lines}echo "$1 $GUARDRUN_RUN_ID"').chmod(0o755)
    said = [
        box.shell(f"{outer} ./test.bash hello").out for outer in ("", "guardrun run", "flock ../heavy.lock")
    ]

    assert said == [f"hello {record['id']}\n" for record in box.records()]


def test_the_settings_page_follows_the_declarations():
    rows = [
        f"| `{name}` | {declared.shown_default} | {declared.meaning} |" for name, declared in DECLARED.items()
    ]

    assert "\n".join(rows) in page("docs/settings.md")


def test_the_settings_page_names_each_setting_that_a_checkout_may_not_set():
    rules = "".join(re.findall(r"^- It cannot .*", page("docs/settings.md"), re.MULTILINE))

    assert set(re.findall(r"`(\w+)`", rules)) == {name for name, each in DECLARED.items() if each.personal}


def test_each_field_and_reason_is_documented():
    text = page("docs/record.md")

    fields = codec.plain(request_for().first_record("id"))

    assert [name for name in (*fields, *Live._fields, *Reason, *WaitKind) if f"`{name}`" not in text] == []
    assert [kind for kind in DoubtKind if f"| `{kind}` |" not in page("docs/doubts.md")] == []


def test_links_lead_somewhere():
    pages = [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]
    targets = [path.parent / link for path in pages for link in re.findall(r"\]\(([^)#]+)", path.read_text())]

    assert targets
    assert [target for target in targets if not target.exists()] == []
    for path in pages:
        for name, anchor in re.findall(r"\]\(([^)#]*)#([^)]+)", path.read_text()):
            headings = re.findall("(?m)^#+ (.*)", (path.parent / name if name else path).read_text())
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], path


def test_the_page_on_tools_shows_the_example_runner_as_it_is():
    assert blocks(page("docs/tools.md"), "python")[0] in page("examples/runner.py")


def test_the_python_pages_example(box):
    [example] = blocks(page("docs/python.md"), "python")
    box.write(
        "scripts/test.bash", f"#!/bin/bash\n{reporting(adds='fail')} mkdir -p build; mv report.xml build"
    ).chmod(0o755)
    done = box.spawn(sys.executable, "-c", example).finish()

    assert (done.code, done.out) == (0, "fail ['T.adds']\n"), done
