"""What the hook makes of a shell command. The commands here are only text: none is ever run."""

import random

import pytest

from guardrun.agents import hook
from guardrun.agents.hosts import HOSTS

RUN = "guardrun run --brief"
HEAVY_LOCK = "/tmp/guardrun-heavy.lock"


@pytest.fixture
def ask(tmp_path, tmp_path_factory):
    """The reason for which the hook denies a command, or None."""
    env = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path_factory.getbasetemp() / "cache")}

    def ask(command, host="codex", cwd=tmp_path, **variables):
        call = {"cwd": str(cwd), "tool_name": "Bash", "tool_input": {"command": command}}
        answer = hook.answer_to(call, host, env | variables)
        return answer and answer["hookSpecificOutput"]["permissionDecisionReason"]

    return ask


def offered(reason):
    return reason.partition("instead:\n\n")[2].rpartition("\n\n")[0]


# @ is where the guard belongs.
SUITES = [
    "@scripts/test.bash",
    "@./scripts/test.bash --test 'a b' --log é.xml",
    "@/home/me/shop/scripts/test.bash",
    '@"$(git rev-parse --show-toplevel)/scripts/test.bash"',
    '@"$ROOT"/scripts/test.bash',
    "cd scripts && @./test.bash",
    "(cd scripts; @bash -eux test.bash)",
    "echo é; @mvn -q clean verify",
    "@./mvnw -pl core -Dtest=CartTest test",
    "@mvn install -DskipTests=false",
    "@mvn surefire:test",
    "@mvn \\\n  test",
    "@./gradlew :app:test --tests 'shop.*'",
    "@gradle build",
    "@gradle integrationTest",
    "@gradle build integrationTest -x test",
    "@\\m'v'n test",
    "JAVA_HOME=/opt/jdk CI=1 @mvn test",
    "env -u DISPLAY CI=1 @mvn test",
    "T=scripts/test.bash; @$T --test a",
    'export CMD="mvn -q test"; @$CMD',
    'CMD="timeout 5m mvn test"; @$CMD',
    'cmd=(mvn -q test); @"${cmd[@]}"',
    '@"${MVN:-mvn}" test',
    "nohup @mvn test >log 2>&1 &",
    "time @nice -n 5 mvn test",
    "@xvfb-run -a mvn test",
    "cd x && @./gradlew test 2>&1 | tail -50",
    "yes | @mvn test",
    "out=$(@mvn test)",
    'echo "$(@mvn test)"',
    "if ! @mvn test; then echo no; fi",
    "for i in 1 2 3; do @mvn test || break; done",
    "@mvn test; @gradle test",
    "t() { @mvn test; }; t",
    "bash -c 'cd x && @mvn test | tail'",
    "/bin/bash -o pipefail -lc '@mvn test'",
    'for d in a b; do sh -c "cd $d && @mvn test"; done',
    "timeout 1h bash -c '@mvn test'",
    "eval '@mvn test'",
    "flock /tmp/l -c '@mvn test'",
    f"flock -s {HEAVY_LOCK} @mvn test",
    'flock -n "$LOCK" @mvn test',
    "@env -i PATH=/bin mvn test",
    "timeout 0 @mvn test",
    "bash <<'END'\ncd x\n@mvn test\nEND",
    "cat <<END >notes && @mvn test\nmvn test\nEND",
    "ls | xargs -n 1 @scripts/test.bash --test",
    "guardrun run -- mvn test && @gradle test",
]


@pytest.mark.parametrize("marked", SUITES)
def test_the_guard_goes_just_before_the_suite(ask, marked):
    before, after = (marked.replace("@", guard).replace(f"[{guard}]", "[@]") for guard in ("", f"{RUN} -- "))

    assert offered(ask(before)) == after
    assert ask(after) is None


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("timeout 45m mvn test", f"{RUN} --timeout 45m -- mvn test"),
        (
            f"flock -w 5400 {HEAVY_LOCK} timeout 45m scripts/test.bash",
            f"{RUN} --queue-timeout 5400 --timeout 45m -- scripts/test.bash",
        ),
        (
            "timeout -k30s --signal=INT --foreground 600 mvn test",
            f"{RUN} --timeout 600 --grace 30s --stop-signal INT -- mvn test",
        ),
        (f"flock -xn {HEAVY_LOCK} mvn test", f"{RUN} --queue-timeout 1s -- mvn test"),
        ("flock /tmp/mine timeout 1h mvn test", f"flock /tmp/mine {RUN} --timeout 1h -- mvn test"),
        ("nice nohup timeout 1h env A=1 mvn test &", f"nohup env A=1 {RUN} --timeout 1h -- nice mvn test &"),
        ("source scripts/test.bash", f"{RUN} -- bash scripts/test.bash"),
        ('bash -c "mvn test -Dx=\\"a b\\""', f"""bash -c '{RUN} -- mvn test -Dx="a b"'"""),
        ('C="mvn test"; bash -c "$C"', f"""C="mvn test"; bash -c '{RUN} -- mvn test'"""),
    ],
)
def test_what_guardrun_does_itself_becomes_its_flags(ask, command, expected):
    assert offered(ask(command)) == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (
            "mvn test && git push",
            'guardrun wait "$(guardrun submit -- mvn test)" --brief --for 100s && git push',
        ),
        (
            "A=1 timeout 9m mvn test 2>&1 | tail",
            'guardrun wait "$(A=1 guardrun submit --timeout 9m -- mvn test)" --brief --for 100s 2>&1 | tail',
        ),
        ("nohup mvn test &", f"nohup {RUN} -- mvn test &"),
        (">log mvn test", f">log {RUN} -- mvn test"),
        ("flock /tmp/mine mvn test", f"flock /tmp/mine {RUN} -- mvn test"),
        ("yes | mvn test", f"yes | {RUN} -- mvn test"),
        ("(flock 9; mvn test) 9>lock", f"(flock 9; {RUN} -- mvn test) 9>lock"),
    ],
)
def test_where_calls_are_cut_short_the_suite_is_submitted_if_it_can_be(ask, command, expected):
    assert offered(ask(command, "claude")) == expected
    assert ask(expected, "claude") is None


@pytest.mark.parametrize(
    "command",
    [
        "guardrun run --timeout 45m -- scripts/test.bash",
        "guardrun run -- bash -c 'mvn test'",
        "id=$(guardrun submit -- mvn test)",
        "cat scripts/test.bash",
        "chmod +x scripts/test.bash gradlew",
        "bash -n scripts/test.bash",
        "scripts/test.bash --help",
        "other/test.bash",
        "(cd scripts); ./test.bash",
        "git commit -m 'mvn test passes; no pkill'",
        'echo "run mvn test, then killall java"',
        "echo '$(pkill java)'",
        "grep -rn pkill .",
        "# mvn test\nls",
        "cat >run.sh <<'END'\nmvn test\n$(pkill java)\nEND",
        "python3 -c 'print(\"pkill\")'",
        "ssh builder 'mvn test'",
        "command -v mvn pkill",
        "which pkill",
        "mvn --version",
        "mvn compile test-compile",
        "mvn -P test -pl test compile",
        "mvn package -DskipTests",
        "gradle testClasses compileTestJava assembleAndroidTest",
        "gradle build -x test",
        "gradle help --task test",
        "gradle test --dry-run",
        "pytest -k mvn",
        "mvn test (",
        "pkill 'java",
        "x=kill; " + "x=$x$x; " * 60,
        "mvn test # " + "x" * hook.LONGEST_COMMAND,
    ],
    ids=lambda command: command[:50],
)
def test_anything_else_is_left_alone(ask, command):
    assert ask(command) is None


@pytest.mark.parametrize(
    ("command", "is_suite"),
    [
        ("pytest -x", True),
        (".venv/bin/python3.12 -m pytest", True),
        ("uv run --with x pytest", True),
        ("mise exec -- pytest", True),
        ("mise x python@3.12 -- pytest", True),
        ("python3 - pytest <<'PY'\nprint(1)\nPY", False),
        ("conda run -n shop coverage run -m pytest", True),
        ("pytest --collect-only", False),
        ("pip install pytest", False),
        ("make -j4 check", True),
        ("make install", False),
        ("ci/run-unit.sh", True),
        ("python manage.py test", True),
        ("./gradlew check", True),
        ("mvn test", False),
    ],
)
def test_guarded_commands_replaces_what_is_built_in(ask, tmp_path, command, is_suite):
    (tmp_path / "guardrun.toml").write_text(
        """guarded_commands = [  # don't forget any
            "pytest", 'make check',
            "ci/run-*.sh", "python manage.py test", "gradle",
        ]"""
    )

    assert bool(ask(command)) == is_suite


def test_guarded_commands_is_found_wherever_it_can_be_set(ask, tmp_path):
    assert ask("tox") is None
    assert ask("tox", GUARDRUN_GUARDED_COMMANDS="nox:tox")

    (personal := tmp_path / "home/.config/guardrun").mkdir(parents=True)
    (personal / "config.toml").write_text('[lanes.shop]\nguarded_commands = "tox"')
    assert ask("tox") is None
    assert ask("tox", GUARDRUN_LANE="shop")


def test_broken_settings_leave_what_is_built_in(ask, tmp_path):
    (tmp_path / "guardrun.toml").write_text('guarded_commands = ["tox"')

    assert [bool(ask(command)) for command in ("tox", "mvn test", "pkill java")] == [False, True, True]


@pytest.mark.parametrize(
    ("command", "completed"),
    [
        ("pytest -x -- a.py", "pytest --junitxml=test-results.xml -x -- a.py"),
        ("python -m pytest", "python -m pytest --junitxml=test-results.xml"),
        ("pytest --junit-xml out.xml", "pytest --junit-xml out.xml"),
        ("scripts/test.bash", "scripts/test.bash --test . --log test-results.xml"),
        ("scripts/test.bash --test a", "scripts/test.bash --log test-results.xml --test a"),
        ("scripts/test.bash --log out.xml", "scripts/test.bash --log out.xml"),
    ],
)
def test_a_suite_is_asked_for_the_report_that_its_verdict_needs(ask, tmp_path, command, completed):
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts/test.bash").write_text('jars/KompileCli.jar "$@"')
    (tmp_path / "guardrun.toml").write_text('guarded_commands = ["pytest", "scripts/test.bash"]')

    assert offered(ask(command)) == f"{RUN} -- {command}"
    assert offered(ask(command, GUARDRUN_REPORT="auto")) == f"{RUN} -- {completed}"
    assert f"submit -- {completed})" in ask(command, "claude", GUARDRUN_REPORT="auto")


def test_only_the_shell_tool_is_judged():
    call = {"tool_name": "apply_patch", "tool_input": {"command": "pkill java"}}

    assert hook.answer_to(call, "codex", {}) is None
    assert hook.answer_to(call | {"tool_name": "run_shell_command"}, "gemini", {})["decision"] == "deny"


def test_the_fast_path_knows_every_host():
    assert tuple(HOSTS) == hook.HOST_NAMES


def test_any_jumble_gets_an_answer_that_the_hook_accepts(ask):
    pieces = [piece for marked in SUITES for piece in marked.replace("@", "").split(" ")]
    pieces += ["mvn test", "timeout", "flock", "kill", "-c", "-w", "''", "$''", "|", ";"] * 10
    chance = random.Random(1)
    reasons = [ask(" ".join(chance.choices(pieces, k=chance.randint(1, 7)))) for _ in range(2000)]
    offers = [offered(reason) for reason in reasons if reason]

    assert len(offers) > 100
    assert [offer for offer in offers if "\0" in offer or ask(offer)] == []
