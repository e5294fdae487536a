"""How files, variables and flags become settings, and what is said of bad ones."""

import os
import pwd
import re
import subprocess
import tomllib
import tracemalloc
from pathlib import Path

import jsonschema
import pytest

from guardrun import codec
from guardrun.config import home, layers
from guardrun.config.checkouts import default_lane, find_checkout, is_checkout
from guardrun.config.configuration import Configuration
from guardrun.config.layers import Layer, Rank
from guardrun.config.loader import json_schema
from guardrun.config.settings import Settings
from guardrun.config.toml_files import read_toml
from guardrun.errors import Refusal

GIB = 1 << 30
EXAMPLE = Path(__file__).parents[2] / "config.example.toml"


def test_no_variable_that_guardrun_sets_is_taken_for_a_mistyped_setting():
    sources = (path for path in Path(layers.__file__).parents[1].rglob("*.py") if "probes" not in path.parts)
    names = {name for path in sources for name in re.findall(r'"(GUARDRUN_[A-Z_]+)"', path.read_text())}

    assert "GUARDRUN_RUN_ID" in names
    assert layers.unknown_variables(dict.fromkeys(names, "1")) == []


@pytest.fixture
def configure(tmp_path, monkeypatch):
    monkeypatch.setattr(layers, "SYSTEM_FILE", tmp_path / "no-system-file")

    def configure(text="", *, users="", variables=(), lenient=False, **flags):
        (tmp_path / "guardrun.toml").write_text(text)
        (tmp_path / ".config/guardrun").mkdir(parents=True, exist_ok=True)
        (tmp_path / ".config/guardrun/config.toml").write_text(users)
        return Configuration(tmp_path, {"HOME": str(tmp_path), **dict(variables)}, flags, lenient=lenient)

    return configure


def settings_of(configuration, **options):
    return configuration.resolve(lambda cgroup_path: 8 * GIB, **options).settings


def test_only_the_given_environment_is_read(configure, tmp_path, monkeypatch):
    for name in ("GUARDRUN_GRACE", "GRACE", "grace", "XDG_STATE_HOME", "HOME"):
        monkeypatch.setenv(name, "/1")
    settings = settings_of(configure('watch = ["~/w"]', variables={"GUARDRUN_TIMEOUT": "5m"}))

    assert (settings.grace, settings.timeout, settings.watch) == (10, 300, (tmp_path / "w",))
    assert settings.state_dir == tmp_path / ".local/state/guardrun"


def test_flags_may_be_python_values(configure, tmp_path):
    flags = {"timeout": 90, "stall": None, "grace": None, "watch": (Path("a"),), "lock": False, "report": []}
    settings, origins = configure('report = "x.xml"', **flags).resolve(lambda cgroup_path: GIB)

    assert (settings.timeout, settings.stall, settings.grace, settings.lock) == (90, None, 10, False)
    assert (settings.watch, settings.report, origins["report"]) == ((tmp_path / "a",), (), "--report")
    with pytest.raises(Refusal, match="Did you mean timeout"):
        configure(timeuot=1)


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("report", "auto:!old/*.xml", ("auto", "!old/*.xml")),
        ("report", "[]", ()),
        ("select", '["{class}::{method}"]', ("{class}::{method}",)),
        ("preflight", "[ -f x ]", ("sh", "-c", "[ -f x ]")),
        ("stall", "off", None),
        ("stall", "", 900),
        ("lock_file", "/caf\udce9", Path("/caf\udce9")),
    ],
    ids=ascii,
)
def test_a_variable_means_the_same_when_it_is_cached(configure, name, text, value):
    for _ in ("cold", "warm"):
        settings = settings_of(configure(variables={f"GUARDRUN_{name.upper()}": text}))
        assert getattr(settings, name) == value


def test_each_job_of_a_batch_reads_its_own_checkouts_file(configure, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/guardrun.toml").write_text("timeout = 2\ngrace = 2")
    own = Layer(Rank.BATCH, {"grace": "3s"}, "night.toml, job 2")
    jobs = configure("timeout = 1").for_jobs([(tmp_path, []), (tmp_path / "other", [own])])

    assert [(settings.timeout, settings.grace) for settings in map(settings_of, jobs)] == [(1, 10), (2, 3)]


def test_another_lanes_settings_can_be_asked_for(configure):
    configuration = configure(users="[lanes.shop]\nkeep_days = 90", lane="mine")

    assert settings_of(configuration).keep_days == 30
    assert settings_of(configuration, lane="shop").keep_days == 90


def test_settings_stored_before_a_setting_existed_take_its_default():
    assert codec.loads(Settings, '{"lane": "shop"}').priority == "normal"


BROKEN = [
    ("timeout = 5m", "not valid TOML"),
    ('report = ["a"', "not valid TOML"),
    ('stall = "5m', "not valid TOML"),
    ("<<<<<<< HEAD\ngrace = 1\n=======\ngrace = 2\n>>>>>>> theirs", "not valid TOML"),
    ('timeout = "soon"', "timeout: expected a duration"),
    ("timeout.x = 1", "timeout: expected a duration"),
    ("Timeout = 1", "no setting 'Timeout'. Did you mean timeout?"),
    ('_env_file = "x"', "no setting '_env_file'"),
    ("lanes = 3", "lanes must be tables"),
    ("lanes.a = 3", "lanes must be tables"),
    ('lanes.a.lane = "b"', "[lanes.a]: a lane's table cannot set lane"),
    ("lanes.a.grase = 1", "[lanes.a]: there is no setting 'grase'"),
    ('lock_file = "here"', "expected an absolute path"),
    ('stall_ignore = "a{99999999999}"', "expected a regular expression"),
    ('snapshot_link = ["a/../../b"]', "expected a path inside the checkout"),
    ('jvm_heap = "4g"\njvm_max_heap = "1g"', "is above jvm_max_heap"),
]


@pytest.mark.parametrize(("broken", "message"), BROKEN)
def test_a_fault_refuses_a_run_and_leaves_the_rest_to_a_lenient_reader(configure, broken, message):
    text = f'lane = "shop"\n{broken}\nstate_dir = "/kept"\nartifact = [\n  "a", # one\n  "b",\n]\n'
    with pytest.raises(Refusal) as refusal:
        settings_of(configure(users=text))
    lenient = configure(users=text, lenient=True)

    assert message in str(refusal.value)
    assert lenient.warnings == [str(refusal.value)]
    settings = settings_of(lenient)
    assert (settings.lane, settings.state_dir, settings.artifact) == ("shop", Path("/kept"), ("a", "b"))


@pytest.mark.parametrize(
    "opening", ["[lanes.other", "lanes.other]", "[lanes.other]\nx = y", 'on_finish = """']
)
def test_what_follows_a_broken_opening_is_not_taken_for_the_top_of_the_file(configure, opening):
    settings = settings_of(configure(users=f'lane = "shop"\n{opening}\nkeep_days = 0\n', lenient=True))

    assert (settings.lane, settings.keep_days) == ("shop", 30)


def test_leniency_gives_a_checkouts_file_no_more_trust(configure):
    configuration = configure('lane = "shop"\non_finish = "x"\ncaches = ["/etc"]\nx = y', lenient=True)
    settings = settings_of(configuration)

    assert (settings.lane, settings.on_finish, settings.caches) == ("shop", None, ())
    assert len(configuration.warnings) == 3


def test_leniency_skips_bad_variables_but_not_bad_flags(configure, tmp_path):
    variables = {"GUARDRUN_LANE": "shop", "GUARDRUN_WATCH": "[a", "GUARDRUN_MEMORY": "10%"}
    configuration = configure(variables=variables, lenient=True)

    assert settings_of(configuration).lane == "shop"
    assert [text.split(":")[0] for text in configuration.warnings] == ["GUARDRUN_WATCH", "GUARDRUN_MEMORY"]
    with pytest.raises(Refusal, match="--lane: expected"):
        configure(lane="a b", lenient=True)
    with pytest.raises(Refusal, match="No such file"):
        Configuration(tmp_path, {"HOME": str(tmp_path)}, {}, Path("missing.toml"), lenient=True)


def test_leniency_skips_a_cgroup_path_that_cannot_be_read(configure):
    def memory_total(cgroup_path):
        if cgroup_path:
            raise Refusal("Check cgroup_path.")
        return 2 * GIB

    configuration = configure('cgroup_path = "/gone"', lenient=True)

    assert configuration.resolve(memory_total).settings.memory == GIB
    assert configuration.warnings == ["Check cgroup_path."]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a." * 2000 + "a = 1", "more than 16 dots at line 1"),
        ('x = """\n\\""""\n[' + '"=" . ' * 2000 + "a]", "more than 16 dots at line 3"),
        ("x = {y = '\\', " + "'#'." * 2000 + "a = 1}", "more than 16 dots"),
        ("x = 0x" + "f" * 100_000, "more than 256 characters"),
        ("".join(f"[{number}{'.a' * 15}]\n" for number in range(4000)), "more than 60,000 tables"),
        ("x = " + "[" * 5000, "not valid TOML"),
    ],
    ids=["key", "header", "inline", "number", "tables", "nesting"],
)
def test_toml_that_would_take_much_memory_is_refused_cheaply(tmp_path, text, message):
    (tmp_path / "night.toml").write_text(text)
    tracemalloc.start()
    try:
        with pytest.raises(Refusal, match=message):
            read_toml(tmp_path / "night.toml")
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()


def test_those_limits_leave_strings_and_comments_alone(tmp_path):
    long = "a." * 100 + "b" * 300
    (tmp_path / "night.toml").write_text(f"# {long}\nx = ['{long}', \"\\\"{long}\", '''\n{long}''']")

    assert read_toml(tmp_path / "night.toml") == {"x": [long, f'"{long}', long]}


def test_the_schema_takes_the_example_file_with_every_line_in_force():
    lines = EXAMPLE.read_text().split("## Lane and lock")[1].splitlines()
    example = tomllib.loads(
        "\n".join(line[1:] if line[1:2].islower() and "#" in line[:1] else line for line in lines)
    )
    jsonschema.Draft202012Validator.check_schema(json_schema())

    assert example.keys() == json_schema()["properties"].keys()
    jsonschema.validate(example, json_schema())


@pytest.mark.parametrize(
    "text",
    [
        "disk_floor = 10",
        "memory = '10%'",
        "timeout = 'off'",
        "slots = -1",
        "priority = 1",
        "lanes.a.lane = 'b'",
    ],
)
def test_the_schema_and_the_loader_refuse_the_same_mistakes(configure, text):
    assert not jsonschema.Draft202012Validator(json_schema()).is_valid(tomllib.loads(text))
    with pytest.raises(Refusal):
        configure(text)


def git(folder, *arguments):
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True).stdout.strip()


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("git init -q .", True),
        ("git init -q --separate-git-dir ../apart .", True),
        ("git worktree add -q --detach .", True),
        ("printf 'gitdir: ../.git\\r\\n' >.git", True),
        ("ln -s ../.git .git", True),
        ("mkdir .git", False),
        ("touch .git", False),
        ("mkfifo .git", False),
        ("ln -s gone .git", False),
        ("echo 'gitdir: gone' >.git", False),
        ("printf 'gitdir: a\\0b' >.git", False),
        ("git init -q .; echo junk >.git/HEAD", False),
        ("git init -q .; rm -r .git/objects", False),
    ],
)
def test_a_checkout_is_what_git_takes_for_one(tmp_path, script, expected):
    git(tmp_path, "init")
    git(tmp_path, "commit", "--allow-empty", "-m", "first")
    inner = tmp_path / "inner"
    inner.mkdir()
    subprocess.run(["sh", "-ec", script], cwd=inner, env={"PATH": os.environ["PATH"]}, check=True)

    assert (git(inner, "rev-parse", "--show-toplevel") == str(inner)) == expected
    assert is_checkout(inner) == expected
    assert find_checkout(inner / "below") == (inner if expected else tmp_path)
    assert default_lane(inner).startswith("inner-" if expected else "default")


def test_an_account_with_no_home_gets_a_private_stand_in(tmp_path, monkeypatch):
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    monkeypatch.setattr(home, "STAND_INS", tmp_path)
    stand_in = tmp_path / f"guardrun-home-{os.geteuid()}"
    settings = settings_of(Configuration(tmp_path, {}, {"caches": ["~/c"]}))

    assert (settings.state_dir, settings.caches) == (stand_in / ".local/state/guardrun", (stand_in / "c",))
    assert stand_in.stat().st_mode & 0o777 == 0o700
    stand_in.rename(tmp_path / "planted")
    stand_in.symlink_to("planted")
    with pytest.raises(Refusal, match="Set HOME"):
        Configuration(tmp_path, {}, {})


def test_a_blank_path_in_a_variable_is_refused(configure):
    with pytest.raises(Refusal, match=r"^GUARDRUN_STATE_DIR: expected a path, but got ' '\.$"):
        configure(variables={"GUARDRUN_STATE_DIR": " "})
