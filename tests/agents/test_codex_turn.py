"""Whole turns of the real Codex CLI in its default sandbox, set up by nothing but `init` and its advice."""

import re

import pytest
import shop
from real_codex import Codex

pytestmark = pytest.mark.needs("node", "npm", "namespaces", "/usr/bin/ip")


@pytest.fixture
def codex(box):
    shop.create(box)
    box.write("test_slow.py", "import time\ndef test_slow():\n    time.sleep(21)\n")
    box.write("test_jdk.py", "import os\ndef test_jdk():\n    assert os.environ['JAVA_HOME']\n")
    codex = Codex(box)
    advice = codex.spawn("guardrun", "init", "--agent", "codex").finish().out.partition("Left for you")[2]
    assert codex.spawn("sh", "-c", re.search("mkdir .*", advice)[0]).finish().code == 0
    codex.configure(re.search(r"\[sandbox_workspace_write\]\n.*", advice)[0])
    codex.configure("[mcp_servers.guardrun]\ncommand = 'guardrun'\ndefault_tools_approval_mode = 'approve'")
    codex.trust_project_and_hooks()
    # Whatever room this machine has.
    (settings := box.home / ".config/guardrun").mkdir(parents=True)
    (settings / "config.toml").write_text('disk_floor = "1MiB"\ndisk_margin = "0"\nmemory_reserve = "16MiB"')
    return codex


def test_a_bare_suite_is_denied_a_guarded_one_passes_and_a_failure_is_explained(codex, box):
    assert "guardrun run --brief -- pytest" in codex.begin_turn()
    assert "Read-only file system" in codex.shell("touch ~/outside")

    denial = codex.shell("pytest test_slow.py")
    assert "blocked by PreToolUse hook" in denial
    assert not (box / ".pytest_cache").exists()

    passed = codex.shell(denial.split("\n\n")[1])
    assert float(re.search(r"verdict=pass outcome=completed exit=0 \(([\d.]+)s; 1 passed", passed)[1]) > 20
    assert "Process exited with code 0" in passed

    run = codex.mcp("submit", command=[*shop.SUITE, "test_shop.py", "test_jdk.py"], cwd="/srv/work")["id"]
    result = codex.mcp("wait", run=run)
    assert result["verdict"] == "fail"
    assert [(each["test"], each["where"]) for each in result["failures"]] == [
        ("test_shop.test_discount", "test_shop.py:7")
    ]
    assert "assert total([10]) == 9" in codex.mcp("show", run=run, test="test_discount")["job_output"]
    assert codex.end_turn() == 0


def test_all_that_the_instructions_teach_works_in_the_sandbox(codex, box):
    box.write("shop.py", shop.BROKEN)
    suite = " ".join([*shop.SUITE, "test_shop.py"])
    codex.begin_turn()

    failed = codex.shell(f"guardrun run --brief --slots 1 --against main -- {suite}")
    assert re.search(
        r"New: test_shop.test_total .*\n.*where 2 = total.*\n.*Also on main: test_shop.test_discount", failed
    ), failed
    assert "def test_total" in codex.shell("guardrun show last --test test_total")
    assert "2 failed" in codex.shell("guardrun logs last --grep '[0-9] failed'")

    box.write("shop.py", "def total(prices):\n    return min(sum(prices), 9)\n")
    assert "verdict=pass" in codex.shell(f"guardrun run --brief --fail-first main -- {suite}")
    assert re.search(r"code 125.*guardrun run", codex.shell(f"guardrun submit -- {suite}"), re.DOTALL)
    assert codex.end_turn() == 0


def test_a_run_from_the_server_outlives_the_turn(codex, box):
    codex.begin_turn()
    until_released = "for _ in $(seq 500); do test -e released && exit; sleep 0.1; done; exit 1"
    run = codex.mcp("submit", command=["sh", "-c", until_released], cwd="/srv/work", report=[])["id"]
    assert codex.end_turn() == 0

    box.write("released")
    assert "verdict=pass" in codex.spawn("guardrun", "wait", run).finish().err
