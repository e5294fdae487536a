"""With default settings: no false pass, no false failure, nothing lost and nothing leaked."""

import json
import re
import tarfile

import pytest
from box import PASSED, bash, ending, kill_together, reporting, wait_for
from suites import commit_suite, git_that_first

NO_VERDICT = "completed none 65"
SECRET = "made/up+7f3a9c1e5b"
USUAL = "mkdir -p target/surefire-reports; mv report.xml target/surefire-reports/TEST-T.xml; "


@pytest.mark.parametrize(
    "script, flags, expected",
    [
        (": --junitxml=report.xml", (), "completed fail 1"),
        (": --junitxml=report.xml", ("--no-report",), PASSED),
        (USUAL, (), NO_VERDICT),
    ],
)
def test_a_failure_behind_exit_0(box, script, flags, expected):
    assert ending(box.run(reporting(a="pass", b="fail") + script, *flags)) == expected


@pytest.mark.parametrize(
    "script, flags, expected",
    [
        ("", ("--report", "report.xml", "--report", "slow.xml"), NO_VERDICT),
        ("", ("--report", "report.xml", "--report", "slow/*.xml"), PASSED),
        (": --junitxml=report.xml; : --junitxml=slow.xml", ("--report", "auto"), NO_VERDICT),
        (": --junitxml=report.xml || : --junitxml=slow.xml", ("--report", "auto"), PASSED),
    ],
)
def test_a_named_report_must_be_written(box, script, flags, expected):
    assert ending(box.run(reporting(a="pass") + script, *flags)) == expected


@pytest.mark.parametrize("neighbour, expected", [(("--slots", "1"), NO_VERDICT), (("--light",), PASSED)])
def test_a_report_that_a_neighbour_may_have_written(box, neighbour, expected):
    box.write("suite", reporting(a="pass"))
    idle = box.start("hold", "--report", "*.xml")
    run_id = box.holding()["id"]
    box.run("bash suite", "--report", "*.xml", *neighbour)
    box.release()
    idle.finish()
    assert ending(box.record(run_id)) == expected


def test_a_report_that_only_one_command_names_is_that_runs(box):
    idle = box.start(reporting(a="pass") + "hold", "--report", "*.xml")
    run_id = box.holding()["id"]
    beside = box.run(
        reporting(b="fail").replace("report.xml", "other.xml"), "--report", "*.xml", "--slots", "1"
    )
    box.release()
    idle.finish()
    assert (ending(box.record(run_id)), beside["verdict"]) == (PASSED, "fail")


def test_a_report_in_a_nested_worktree_is_no_evidence(box):
    box.commit(code="x")
    box.shell("git worktree add -q trees/other")
    script = reporting(a="pass") + f"cd trees/other; {reporting(b='fail')}"
    assert ending(box.run(script, "--report", "**/*.xml")) == PASSED


def test_a_key_answers_only_for_the_same_source_and_options(box):
    commit_suite(box)
    first = box.submit("./suite", "--key", "k")
    box.finished(first)
    box.shell("git -c user.name=t -c user.email=t@t commit -q --allow-empty -m nothing")
    assert box.submit("./suite", "--key", "k", "--priority", "high") == first
    assert "another --repeat" in box.refusal("submit", "--key", "k", "--repeat", "2", *bash("./suite"))
    box.write("code", "new\n")
    refusal = box.refusal("submit", "--key", "k", *bash("./suite"))
    assert first in refusal and "code changed" in refusal


def test_a_batchs_key_allows_for_what_the_batch_changed(box):
    commit_suite(box)
    jobs = (
        '[[job]]\nname = "pull"\nreport = []\ncommand = "echo pulled >code"\n[[job]]\nafter = '
        '["pull"]\ncommand = "./suite"\n'
    )
    words = ("batch", "--key", "k", box.write("../night.toml", jobs))
    batch = box.json(*words)[0]["batch"]
    assert box.guardrun("wait", batch).code == 0
    assert box.json(*words)[0]["batch"] == batch
    box.write("code", "mine\n")
    assert batch in box.refusal(*words)


def test_reuse_goes_by_variables_and_linked_files(box):
    commit_suite(box)
    box.write("build/data", "1")

    def submit(**env):
        return box.submit("./suite", "--reuse", "--snapshot-link", "build", env=env)

    first = submit(DB="sqlite", SHLVL="1")
    assert submit(DB="sqlite", SHLVL="2", TERM="dumb") == first != submit(DB="postgres")
    box.write("build/data", "22")
    assert submit(DB="sqlite") != first


def test_logs_go_before_records_and_a_batch_with_a_gap_never_passes(box):
    box.env["GUARDRUN_KEEP_SIZE"] = "2M"
    failed = box.run("echo why; exit 1")["id"]
    for _ in range(4):
        box.run("head -c 1M /dev/zero")
        box.housekeeping_done()
    assert "log and its kept files were removed" in box.record(failed)["notes"][0]
    assert not (box.folder(failed) / "log").exists()

    runs = box.json("batch", box.write("night.toml", '[[job]]\ncommand = "true"\n' * 2))
    assert box.guardrun("wait", runs[0]["batch"]).code == 0
    box.shell(f"rm -r {box.folder(runs[0]['id'])}")
    assert box.guardrun("wait", runs[0]["batch"]).code == 65


@pytest.mark.needs("java")
@pytest.mark.parametrize(
    "command, flags, verdict",
    [
        ("java H.java", (), "none"),
        ("java -Xmx64m H.java", (), "fail"),
        ("java -XX:SoftMaxHeapSize=1g -version", (), "none"),
        ("java -XX:SoftMaxHeapSize=1g -version", ("--jvm-mode", "force"), "none"),
        ("java -XX:ArchiveClassesAtExit=a.jsa -version", ("--jvm-mode", "clamp"), "none"),
    ],
)
def test_a_jvm_that_fails_of_what_guardrun_added(box, command, flags, verdict):
    box.write(
        "H.java", "class H { public static void main(String[] a) { int n = new byte[900 << 20].length; } }"
    )
    assert box.run(command, *flags)["verdict"] == verdict


@pytest.mark.parametrize("other, verdict", [("pass", "none"), ("fail", "fail")])
def test_a_test_that_fails_on_the_picked_up_line(box, other, verdict):
    script = reporting(a="fail", b=other).replace("wrong", "was Picked up JAVA_TOOL_OPTIONS", 1)
    assert box.run(script + "exit 1", "--report", "report.xml")["verdict"] == verdict


@pytest.mark.parametrize("words", [("clean", "--apply"), ("run", "--fresh", "true")])
def test_a_cache_loses_no_tracked_file_and_no_repository(box, words):
    box.commit(**{"guardrun.toml": 'caches = ["build"]\n', "build/tools/release": "true"})
    box.shell("git init -q build/clone; touch build/clone/work build/tools/junk build/junk")
    done = box.guardrun(*words)
    assert done.code == 0 and "build/clone" in done.out + done.err
    names = ("tools/release", "clone/work", "tools/junk", "junk")
    assert [(box / "build" / name).exists() for name in names] == [True, True, False, False]


@pytest.mark.needs("namespaces", "root")
def test_a_workspace_deletes_nothing_through_a_mount(box):
    box.commit(code="x")
    box.mount_small_disk(box.root / "unused")
    precious = box.write("../dataset/file", "precious")
    assert ending(box.run("mkdir data && mount --bind $BOX/dataset data", "--snapshot")) == PASSED
    assert ending(box.run("true", "--snapshot")) == PASSED
    assert precious.exists()


@pytest.mark.needs("namespaces")
def test_snapshots_keep_to_the_floor_and_clean_frees_them(box):
    box.commit(code="x")
    disk = box.mount_small_disk(box.root / "small", "size=40m")
    box.env |= {"GUARDRUN_STATE_DIR": str(box.root / "small/state"), "GUARDRUN_DISK_FLOOR": "25m"}
    codes = []
    for _ in range(2):
        box.shell("head -c 6M /dev/urandom >data")
        codes.append(box.guardrun("run", "--snapshot", "true").code)
    assert codes == [0, 75]
    assert box.guardrun("clean", "--apply").code == 0
    assert sum(path.stat().st_size for path in disk.rglob("*") if path.is_file()) < 1 << 20


def test_a_snapshot_that_fails_half_way_leaves_nothing(box):
    box.commit(code="x")
    box.run("true", "--snapshot")
    before = {path for path in box.state.glob("snapshots/*/objects/**/*") if path.is_file()}
    box.commit(code="y")
    box.write("new", "file")
    failing = git_that_first(box, '[[ " $* " = *" commit-tree "* ]] && exit 1')
    box.refusal("run", "--snapshot", "true", env=failing)
    assert {path for path in box.state.glob("snapshots/*/objects/**/*") if path.is_file()} == before
    assert ending(box.run("grep -q y code", "--snapshot")) == PASSED


def test_a_secret_stays_in_the_private_log(box):
    encoded = SECRET.replace("/", "%2F").replace("+", "%2B")
    message = f"db://u:{encoded}@h {'x' * 150} {SECRET}"  # the record cuts it in the middle of the secret
    script = reporting(a="fail").replace("wrong", message) + f"echo {SECRET}"
    flags = ("--report", "report.xml", "--on-finish", "cat >hook.json")
    box.run(script, *flags, env={"signingKey": SECRET, "OTHER_TOKEN": "never printed"})
    box.guardrun("export", "-o", "run.tar.gz")
    with tarfile.open(box / "run.tar.gz") as archive:
        exported = [archive.extractfile(member).read().decode() for member in archive]
    views = (("show", "--json"), ("show", "--test", "a"), ("report", "--format", "html"), ("list",))
    shown = [box.last.err, box.read("hook.json"), *(box.guardrun(*words).out for words in views), *exported]
    assert not [text for text in shown if re.search("made/up|made%2F", text)]
    assert (box / "run.tar.gz").stat().st_mode & 0o777 == 0o600
    assert SECRET in box.guardrun("logs").out
    assert box.shell('grep -r "never printed" $GUARDRUN_STATE_DIR').code == 1
    assert SECRET in box.guardrun("rerun").out


def test_an_untracked_secret_file_does_not_travel(box):
    box.commit(code="x")
    box.write("deploy/.env", "TOKEN=1")
    assert "deploy/.env is named like a secret" in box.refusal("run", "--on", "ssh://127.0.0.1:1", "true")


def test_another_slurm_cluster_is_refused(box):
    flags = ("--on", "slurm:///main", "--slurm-spool", "/spool", "--slurm-args=--clusters=other")
    assert "--clusters" in box.refusal("run", *flags, "true")


def test_no_name_mentions_an_account_in_markdown(box):
    box.run(reporting(**{"handles @Transactional": "fail"}), "--report", "report.xml", "--name", "for @team")
    assert "@" not in re.sub("`[^`]*`", "", box.guardrun("report", "--format", "markdown").out)


def test_when_both_watchers_die_the_lock_is_held_until_the_job_is_gone(box):
    box.start("exec >/dev/null 2>&1; trap 'hold stopping; exit' TERM; hold & wait", "--grace", "40s")
    record = box.holding()
    kill_together(record["pids"]["keeper"], record["pids"]["supervisor"])
    wait_for((box / "stopping").exists)
    assert box.is_locked()
    box.release(2)
    assert ending(box.finished(record["id"])) == "interrupted supervisor_lost none 75"
    wait_for(lambda: not box.is_locked())


TEAR_THE_RECORD = "echo torn | tee $GUARDRUN_STATE_DIR/runs/*/*/run.json"


def die_after_the_job(box, job, *flags, meanwhile="true"):
    """Kill both watchers while they read the source for the last time. Returns the final record."""
    box.commit(code="x")
    last_status = '[[ " $* " = *" status "* ]] && mv over late 2>/dev/null && read -t 50 <>"$BOX/gate"'
    box.start(f"{job}; hold; touch over", *flags, env=git_that_first(box, last_status))
    record = box.holding()
    box.release()
    wait_for((box / "late").exists)
    box.shell(meanwhile)
    kill_together(record["pids"]["keeper"], record["pids"]["supervisor"])
    box.release()
    wait_for(lambda: not (box.state / "active" / record["id"]).exists())
    return box.finished(record["id"])


def telling(event, test, status=None):
    return f"echo '{json.dumps({'event': event, 'test': test, 'status': status})}' >>$GUARDRUN_EVENTS"


def test_recovery_still_has_the_events(box):
    record = die_after_the_job(box, telling("ended", "a", "failed"))

    assert (ending(record), record["tests"]["failed"]) == (NO_VERDICT, 1)


def test_recovery_gives_no_pass_once_the_next_job_has_removed_the_failure(box):
    job = f"{reporting(a='fail')} mv report.xml red.xml; {reporting(b='pass')} true"

    assert ending(die_after_the_job(box, job, "--report", "*.xml", meanwhile="rm red.xml")) == NO_VERDICT


def test_recovery_does_not_take_the_last_part_for_the_whole(box):
    first_part = f"{telling('ended', 'a', 'failed')}; {telling('started', 'b')}; exit 1"
    job = f"[[ $GUARDRUN_SELECT ]] || {{ {first_part}; }}; {telling('ended', 'c', 'passed')}"
    record = die_after_the_job(box, job, "--keep-going", meanwhile=TEAR_THE_RECORD)

    assert ending(record) == "interrupted supervisor_lost none 75"


def test_recovery_gives_no_exact_pass_for_a_source_that_it_does_not_know(box):
    losing_it = f"{TEAR_THE_RECORD}; rm ../state/runs/*/*/source.json"
    record = die_after_the_job(box, "true", "--exact-head", meanwhile=losing_it)

    assert (ending(record), record["doubts"][0]["kind"]) == (NO_VERDICT, "source_unknown")


def test_an_old_git_is_named(box):
    box.commit(code="x")
    old = git_that_first(box, "[[ $1 = version ]] && echo git version 2.17.1 || exit 129; exit")
    assert "git is version 2.17.1, and guardrun needs" in box.refusal("run", "--snapshot", "true", env=old)
    findings = json.loads(box.guardrun("doctor", "--json", env=old).out)
    assert "2.17.1" in json.dumps(findings)
