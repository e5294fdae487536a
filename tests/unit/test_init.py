"""What init writes, and what it keeps."""

import json
import tomllib

import pytest

from guardrun.agents import init
from guardrun.agents.hosts import HOSTS
from guardrun.config.settings import Settings
from guardrun.errors import Refusal

KOMPILE = {"scripts/test.bash": 'jars/KompileCli.jar "$@"'}


class Checkout:
    def __init__(self, root):
        self.path, self.env = root / "shop", {"HOME": str(root), "PATH": ""}
        self.path.mkdir()

    def write(self, files):
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def files(self):
        paths = (path for path in self.path.rglob("*") if path.is_file())
        return {str(path.relative_to(self.path)): path.read_bytes() for path in paths}

    def read(self, name):
        return (self.path / name).read_bytes().decode()

    def init(self, *hosts, **settings):
        plan = init.plan(self.path, [HOSTS[name] for name in hosts], Settings(**settings), self.env)
        plan.draft.save()
        return plan


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


@pytest.mark.parametrize(
    ("files", "suite", "settings"),
    [
        (
            KOMPILE,
            "scripts/test.bash --test . --log test-results.xml",
            {
                "select": ["--test", "{method}"],
                "caches": ["~/.aibuildcaches/{cwd_slug}"],
                "fail_on_flaky": True,
            },
        ),
        (
            {"pom.xml": "", "core/pom.xml": "", "mvnw": ""},
            "./mvnw test",
            {"caches": ["target", "core/target"]},
        ),
        (
            {"settings.gradle.kts": "", 'a "b"/build.gradle.kts': ""},
            "gradle test",
            {"caches": [".gradle", "build", 'a "b"/build'], "keep_daemon": "10m"},
        ),
        (
            {"pyproject.toml": "[tool.pytest]"},
            "pytest --junitxml=test-results.xml",
            {
                "caches": [".pytest_cache"],
                "guarded_commands": ["pytest", "scripts/test.bash", "mvn", "gradle"],
            },
        ),
    ],
    ids=["kompile", "maven", "gradle", "pytest"],
)
def test_each_build_gets_its_settings(checkout, files, suite, settings):
    checkout.write(files)

    assert checkout.init().suite == suite
    assert tomllib.loads(checkout.read("guardrun.toml")) == {"report": ["auto"]} | settings
    assert checkout.files().keys() == {"guardrun.toml", *files}


@pytest.mark.parametrize(
    ("script", "report"),
    [
        ('eslint "src/**" && jest', ["auto"]),
        ("vitest run", ["auto"]),
        ("node --test", ["auto"]),
        ("mocha", None),
        ("node test.js", None),
        ("npm run unit", None),
    ],
)
def test_results_are_demanded_only_of_a_runner_that_gives_them(checkout, script, report):
    manifest = {"scripts": {"test": script}, "devDependencies": {"jest": "29"}}
    checkout.write({"package.json": json.dumps(manifest)})

    assert checkout.init().suite == "npm test"
    assert tomllib.loads(checkout.read("guardrun.toml")).get("report") == report


def test_the_projects_own_script_goes_before_the_tool_inside_it(checkout):
    checkout.write({"pom.xml": "", "scripts/test.bash": "mvn test"})

    assert checkout.init().suite == "scripts/test.bash"


def test_an_unknown_build_gets_only_hints(checkout):
    checkout.write({"scripts/test.bash": "make check", "pyproject.toml": "[project]"})

    assert checkout.init().left_to_the_user == ["Set report and guarded_commands in guardrun.toml."]
    assert tomllib.loads(checkout.read("guardrun.toml")) == {}


@pytest.mark.parametrize(
    "mine", ['# Mine\nreport = ["a.xml"]', 'report = ["a.xml"]\n[lanes.x]\nstall = "1m"\n']
)
def test_settings_that_are_there_stay(checkout, mine):
    checkout.write({"pom.xml": "", "guardrun.toml": mine})
    checkout.init()

    assert mine in checkout.read("guardrun.toml")
    assert tomllib.loads(checkout.read("guardrun.toml")) == tomllib.loads(mine) | {"caches": ["target"]}


@pytest.mark.parametrize(
    ("files", "heap"),
    [
        ({"build.gradle": "", "gradle.properties": "org.gradle.jvmargs=-Xmx3G -Xss4m"}, "3 GiB"),
        ({"build.gradle": "test { maxHeapSize = '4096m' }"}, "4 GiB"),
        ({"pom.xml": "<argLine>-Xmx8g</argLine>"}, "8 GiB"),
        ({"pom.xml": "<argLine>-Xmx2g</argLine><!-- -Xmx8g -->"}, None),
        ({"build.gradle": "", "gradle.properties": "# org.gradle.jvmargs=-Xmx3G"}, None),
    ],
)
def test_clamp_is_suggested_for_a_large_heap_but_not_written(checkout, files, heap):
    checkout.write(files)
    steps = checkout.init().left_to_the_user

    assert [f"a heap of {heap}" in step and "clamp" in step for step in steps] == ([True] if heap else [])
    assert "clamp" not in checkout.read("guardrun.toml")
    assert checkout.init(jvm_mode="clamp").left_to_the_user == []


@pytest.mark.parametrize(
    ("name", "verb"), [("claude", "submit"), ("codex", "run --brief"), ("gemini", "run --brief")]
)
def test_the_instructions_fit_the_host_in_under_200_words(checkout, name, verb):
    checkout.write(KOMPILE)
    checkout.init(name)
    text = checkout.read(HOSTS[name].instructions_file)

    assert f"guardrun {verb} -- scripts/test.bash" in text
    assert [word for word in ("--slots", "--snapshot", "--against", "verdict=none") if word not in text] == []
    assert len(text.split()) < 200


def test_gradle_cannot_run_in_codexs_sandbox_and_both_the_user_and_the_agent_are_told(checkout):
    checkout.write({"build.gradle": ""})

    assert any("Gradle needs sockets" in step for step in checkout.init("codex").left_to_the_user)
    assert "use guardrun's MCP tools" in checkout.read("AGENTS.md")


def test_json_keeps_a_character_that_utf_8_cannot_hold(checkout):
    checkout.write({".mcp.json": r'{"cut off": "\ud83d"}'})
    checkout.init("claude")

    assert json.loads(checkout.read(".mcp.json"))["cut off"] == "\ud83d"


def test_a_hosts_files_keep_what_they_had_and_gain_no_permission(checkout):
    theirs = {"matcher": "Bash", "hooks": [{"type": "command", "command": "lint é"}]}
    claude = {"permissions": {"deny": ["Read(.env)"]}, "hooks": {"PreToolUse": [theirs]}}
    codex = '# Mine\nmodel = "m"\n\n[mcp_servers.other]\ncommand = "other"'
    checkout.write(
        {
            ".claude/settings.json": json.dumps(claude, indent="\t", ensure_ascii=False),
            ".gemini/settings.json": '{"mcpServers": {"guardrun": {"command": "/opt/guardrun"}}}',
            ".codex/config.toml": codex,
            "AGENTS.md": "Mine.",
        }
    )
    (checkout.path / ".claude/settings.json").chmod(0o600)
    checkout.init(*HOSTS)

    ours = {"type": "command", "command": "guardrun hook claude || true", "timeout": 10}
    claude["hooks"]["PreToolUse"].append({"matcher": "Bash|Monitor", "hooks": [ours]})
    assert (
        checkout.read(".claude/settings.json") == json.dumps(claude, indent="\t", ensure_ascii=False) + "\n"
    )
    assert (checkout.path / ".claude/settings.json").stat().st_mode & 0o777 == 0o600
    assert json.loads(checkout.read(".mcp.json"))["mcpServers"]["guardrun"]["args"] == ["mcp"]
    gemini = json.loads(checkout.read(".gemini/settings.json"))
    assert gemini["mcpServers"] == {"guardrun": {"command": "/opt/guardrun"}}
    assert gemini["hooks"]["BeforeTool"][0]["hooks"][0]["timeout"] == 10_000
    assert checkout.read(".codex/config.toml").startswith(codex)
    server = tomllib.loads(checkout.read(".codex/config.toml"))["mcp_servers"]["guardrun"]
    assert server.keys() == {"command", "args", "env_vars"}
    assert checkout.read("AGENTS.md").startswith("Mine.\n\n<!--")


def test_a_second_time_changes_nothing_even_after_edits(checkout):
    checkout.write(KOMPILE)
    checkout.init(*HOSTS)
    compact = json.dumps(json.loads(checkout.read(".codex/hooks.json")))
    checkout.write(
        {"AGENTS.md": checkout.read("AGENTS.md").replace("main", "dev"), ".codex/hooks.json": compact}
    )
    before = checkout.files()

    assert checkout.init(*HOSTS).draft.changes() == []
    assert checkout.files() == before


@pytest.mark.parametrize(
    ("name", "text"),
    [("AGENTS.md", "Mine.\n"), (".codex/hooks.json", '{\n  "a": 1\n}\n'), (".codex/config.toml", "a = 1\n")],
)
def test_a_file_from_windows_stays_one(checkout, name, text):
    checkout.write({name: text})
    checkout.init("codex")
    expected = "\ufeff" + checkout.read(name).replace("\n", "\r\n")
    checkout.write({name: "\ufeff" + text.replace("\n", "\r\n")})
    checkout.init("codex")

    assert checkout.read(name) == expected


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (".gemini/settings.json", '\n{\n// mine\n"a": 1}', "not plain JSON.*line 3"),
        (".gemini/settings.json", '{"a": 1, "a": 2}', "'a' stands twice"),
        (".gemini/settings.json", "[]", "JSON object"),
        (".gemini/settings.json", '{"hooks": {"BeforeTool": {}}}', "BeforeTool should be a list"),
        (".gemini/settings.json", "[" * 100_000, "not plain JSON"),
        (".mcp.json", '{"mcpServers": null}', "mcpServers should be a table"),
        (".codex/config.toml", "model = m", "not valid TOML"),
        (".codex/config.toml", "mcp_servers = {}", "inline table"),
        ("GEMINI.md", "é".encode("utf-16"), "not UTF-8"),
        ("GEMINI.md", "x" * 2**21, "larger than 1 MiB"),
        ("GEMINI.md/a", "", "not a regular file"),
        (".gemini", "", "Cannot write"),
    ],
    ids=lambda value: value[:30],
)
def test_a_file_that_it_cannot_edit_is_refused_and_nothing_changes(checkout, name, content, cause):
    checkout.write({"pom.xml": "", name: content})
    before = checkout.files()

    with pytest.raises(Refusal, match=cause):
        checkout.init(*HOSTS)
    assert checkout.files() == before


def test_a_link_is_followed_only_within_the_checkout(checkout, tmp_path):
    checkout.write({"AGENTS.md": "Mine.\n"})
    (checkout.path / "GEMINI.md").symlink_to("AGENTS.md")
    (checkout.path / ".claude").symlink_to(tmp_path)
    checkout.init("codex", "gemini")

    assert (checkout.path / "GEMINI.md").is_symlink()
    assert checkout.read("AGENTS.md").count("## Running tests") == 2
    with pytest.raises(Refusal, match="nothing outside the checkout"):
        checkout.init("claude")
    assert list(tmp_path.iterdir()) == [checkout.path]


def test_home_is_no_project(checkout):
    checkout.env["HOME"] = str(checkout.path)

    with pytest.raises(Refusal, match="home directory"):
        checkout.init("claude")
