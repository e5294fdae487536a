import pytest
from box import PASSED, ending

NIGHT = """
timeout = "5m"
lane = "night"

[[job]]
name = "deploy"
command = "echo deploy >>order"
after = ["build"]

[[job]]
name = "build"
command = ["sh", "-c", "echo build >>../order"]
cwd = "sub"
lane = "builds"

[[job]]
name = "broken"
command = "exit 1"

[[job]]
name = "skipped"
command = "echo skipped >>order"
after = "broken"
"""


@pytest.mark.parametrize(
    "saved_as", [NIGHT, "\ufeff" + NIGHT.replace("\n", "\r\n")], ids=["plain", "windows"]
)
def test_a_batch_runs_in_order_with_its_defaults(box, saved_as):
    box.write("night.toml", saved_as)
    (box / "sub").mkdir()
    records = {record["name"]: box.finished(record["id"]) for record in box.json("batch", "night.toml")}

    assert box.read("order").split() == ["build", "deploy"]
    assert (records["build"]["lane"], records["deploy"]["lane"]) == ("builds", "night")
    assert ending(records["deploy"]) == PASSED
    assert ending(records["skipped"]) == "not_started dependency_failed none 75"


@pytest.mark.parametrize(
    ("last_job", "message"),
    [
        ('command = "x"\nname = "b"\nafter = ["b"]', "wait for each other: b after b"),
        ('command = "x"\nafter = ["frist"]', "Did you mean first?"),
        ('command = "x"\nname = "first"', "job 1 has that name already"),
        ('command = "x"\ntimout = "5m"', "job 2: there is no setting 'timout'. Did you mean timeout?"),
        ('command = "x"\nmemory = 5', "job 2: memory: expected a size with a unit"),
        ('command = "x"\ncwd = "nowhere"', "is not a directory"),
        ('command = "x"\nat = "25:00"', "at: expected a time such as 07:00"),
        ('command = "x"\nexpect_fail = "a"', "job 2: --expect-fail needs --prove"),
        ("command = []", "command: expected a shell command"),
        ('name = "b"', "there is no command"),
        ("command = x", "not valid TOML"),
    ],
)
def test_one_bad_job_keeps_the_whole_batch_out(box, last_job, message):
    box.write("night.toml", f'[[job]]\nname = "first"\ncommand = "true"\n[[job]]\n{last_job}\n')

    assert message in box.refusal("batch", "night.toml")
    assert box.records() == []


def test_a_batch_that_is_killed_halfway_queues_nothing(box):
    box.write("night.toml", '[[job]]\ncommand = "touch ran"\n' * 5)
    box.guardrun("daemon", "start")
    box.inject(crash={"command": "batch", "step": 35, "both": False, "steps": box.root / "steps"})
    assert box.guardrun("batch", "night.toml").code == -9
    assert list(box.state.glob("runs/*/*"))
    box.guardrun("reap")

    survivor = box.finished(box.submit("true"))
    assert box.records() == [survivor]
    assert not (box / "ran").exists()
