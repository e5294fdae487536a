"""init, the hook and --brief as real processes. tests/unit has their cases, and tests/agents real clients."""

import json
import subprocess
import sys
import tomllib

import pytest
from box import GUARDRUN, PASSED, bash, ending


def hook(box, text, *python_options):
    command = (GUARDRUN[0], *python_options, *GUARDRUN[1:], "hook", "claude")
    process = box.spawn(*command, stdin=subprocess.PIPE)
    stdout, stderr = process.communicate(text.encode(), timeout=45)
    return process.returncode, stdout.decode(), stderr.decode()


def call(box, command):
    return json.dumps({"cwd": str(box.work), "tool_name": "Bash", "tool_input": {"command": command}})


@pytest.mark.parametrize("text", ["", "{", "[]", '{"tool_input": {"command": "mvn test", "dir_path": 1}}'])
def test_a_hook_that_fails_blocks_nothing(box, text):
    code, stdout, stderr = hook(box, text)

    assert (code, stdout, stderr.count("\n")) == (0, "", 1)


def test_the_hook_imports_next_to_nothing_for_a_command_that_it_leaves_alone(box):
    def imported(log):
        return {line.rpartition("|")[2].strip() for line in log.splitlines()}

    box.write("guardrun.toml", 'guarded_commands = ["pytest"]')
    floor = box.spawn(sys.executable, "-X", "importtime", "-c", "import gc, json, runpy").finish().err
    hook(box, call(box, "ls"))
    code, stdout, log = hook(box, call(box, "git status"), "-X", "importtime")
    assert (code, stdout) == (0, "")
    assert imported(log) - imported(floor) == {
        "guardrun",
        "guardrun.cli",
        "guardrun.agents",
        "guardrun.agents.hook",
        "guardrun.agents.hook.patterns",
        "guardrun.tools",
    }
    box.write("guardrun.toml", 'guarded_commands = ["git status"]')
    assert "deny" in hook(box, call(box, "git status"))[1]


def test_after_init_the_command_that_the_hook_offers_passes_on_its_report(box):
    box.commit(**{"test_sums.py": "def test_sum(): assert 1 + 1 == 2"})
    assert "Add test-results.xml to .gitignore" in box.guardrun("init").out
    answer = json.loads(hook(box, call(box, "A=1 timeout 9m pytest -q && touch passed"))[1])
    offered = answer["hookSpecificOutput"]["permissionDecisionReason"].split("\n\n")[1]

    assert box.shell(offered).code == 0
    [record] = box.records()
    assert (ending(record), record["tests"]["passed"], (box / "passed").exists()) == (PASSED, 1, True)


def test_init_shows_its_changes_and_asks_git_what_is_there(box):
    box.commit(**{"build.gradle": "", "build/release.sh": "", "app/build.gradle": ""})
    box.shell("git branch -M trunk")
    dry = box.guardrun("init", "--agent", "codex", "--dry-run", cwd=box / "app")
    assert box.shell("git status --porcelain").out == ""
    done = box.guardrun("init", "--agent", "codex", cwd=box / "app")

    assert done.out == dry.out.replace("Would write", "Wrote")
    assert '+report = ["auto"]' in done.out
    assert f'writable_roots = ["{box.state}"' in done.out
    assert tomllib.loads(box.read("guardrun.toml"))["caches"] == [".gradle", "app/build"]
    assert "--against trunk" in box.read("AGENTS.md")
    assert list(box.home.iterdir()) == []
    assert "nothing was changed" in box.guardrun("init", "--agent", "codex").out


def test_brief_shows_the_error_and_not_the_boilerplate_after_it(box):
    maven = r"""seq 50000; echo '[ERROR] Cart.java:[7,1] ; expected' >&2
        printf '[ERROR] -> [Help 1]\n[ERROR] \n[ERROR] Re-run Maven using the -X switch\n'; exit 1"""
    box.run(maven, "--brief")
    *_, error, next_step, verdict = box.last.err.splitlines()

    assert box.last.out == "" and len(box.last.err.encode()) <= 2048
    assert error == "guardrun: | [ERROR] Cart.java:[7,1] ; expected"
    assert "guardrun logs" in next_step and "verdict=fail" in verdict
    assert box.guardrun("wait", "--brief", "last").err == box.last.err


def test_brief_gives_signs_of_life_while_it_waits_and_while_it_runs(box):
    impatient = (
        "import guardrun.cli, guardrun.views.brief as b; b.SIGN_OF_LIFE_SECONDS = 0; guardrun.cli.main()"
    )
    box.start("hold")
    box.holding()
    run = box.spawn(sys.executable, "-c", impatient, "run", "--brief", *bash("echo hello; hold"))

    for sign in (b"for the heavy lock", b"with 6 B of output"):
        assert any(b" has " in line and sign in line for line in run.stderr)
        box.release()
    assert "verdict=pass" in run.finish().err.splitlines()[-1]
