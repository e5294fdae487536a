"""The manual's commands work, and its tables are true."""

import re
import runpy
import sys

from box import PROJECT, reporting
from pages import blocks, page
from shelf import request_for

from guardrun import Live, codec
from guardrun.model import DoubtKind, Reason, WaitKind


def test_a_script_that_wraps_itself_runs_once(box):
    lines = blocks(page("docs/recipes.md"), "bash")[1]
    box.write("test.bash", f'#!/bin/bash\n{lines}echo "$1 $GUARDRUN_RUN_ID"').chmod(0o755)
    said = [
        box.shell(f"{outer} ./test.bash hello").out for outer in ("", "guardrun run", "flock ../heavy.lock")
    ]

    assert said == [f"hello {record['id']}\n" for record in box.records()]


def test_the_pre_push_hook_tests_each_state_once_and_only_what_is_pushed(box):
    box.write("scripts/test.bash", "#!/bin/sh\necho >>../runs; grep -q good price").chmod(0o755)
    box.commit(price="good")
    box.shell("git init -q --bare ../origin")
    box.write(".git/hooks/pre-push", blocks(page("docs/recipes.md"), "bash")[0]).chmod(0o755)

    def push(branch):
        return box.shell(f"git push -q ../origin HEAD:refs/heads/{branch}").code, len(box.read("../runs"))

    assert box.shell("guardrun run -- scripts/test.bash").code == 0
    assert push("one") == (0, 1)
    box.commit(price="bad")
    box.write("price", "good")
    assert push("two") == (1, 1)
    box.write("price", "bad")
    assert push("two") == (1, 2)


def test_the_recipe_for_a_clone_works_after_init(box):
    box.commit(**{"test_a.py": ""})
    box.guardrun("init")
    [recipe] = (one for one in blocks(page("docs/recipes.md"), "sh") if "git clone" in one)

    assert "auto" in box.read("guardrun.toml")
    assert box.shell(f"git clone -q . ../other; url=../other; {recipe.replace('5G', '1M')}").code == 0


def test_the_generated_reference_is_current():
    pages = dict(runpy.run_path(PROJECT / "docs/generate.py")["pages"]())

    assert len(pages) == 2
    assert [path.name for path, text in pages.items() if path.read_text() != text] == [], "run `make docs`"


def test_each_field_and_reason_is_documented():
    text = page("docs/reference/record.md")

    fields = codec.plain(record := request_for().first_record("id"))

    assert [name for name in fields if not hasattr(record, name)] == []
    assert [name for name in (*fields, *Live._fields, *Reason, *WaitKind) if f"`{name}`" not in text] == []
    assert [kind for kind in DoubtKind if f"| `{kind}` |" not in page("docs/reference/doubts.md")] == []


def test_links_lead_somewhere():
    pages = [*PROJECT.glob("*.md"), *PROJECT.glob("docs/**/*.md")]
    targets = [path.parent / link for path in pages for link in re.findall(r"\]\(([^)#]+)", path.read_text())]

    assert targets
    assert [target for target in targets if not target.exists()] == []
    for path in pages:
        for name, anchor in re.findall(r"\]\(([^)#]*)#([^)]+)", path.read_text()):
            headings = re.findall("(?m)^#+ (.*)", (path.parent / name if name else path).read_text())
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], path


def test_the_python_pages_example(box):
    [example] = blocks(page("docs/reference/python.md"), "python")
    box.write(
        "scripts/test.bash", f"#!/bin/bash\n{reporting(adds='fail')} mkdir -p build; mv report.xml build"
    ).chmod(0o755)
    done = box.spawn(sys.executable, "-c", example).finish()

    assert (done.code, done.out) == (0, "fail ['T.adds']\n"), done
