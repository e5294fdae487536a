"""ssh://: the builder's own queue and workspaces, the source on its way there, and the connection."""

import json
import os
import shlex
import signal
import sys

import pytest
from box import GUARDRUN, PASSED, ending, kill_together, reporting, wait_for
from pair import SSH, connect, far_guardruns, held

from guardrun.executor.remote.stopping import CONTACT_SECONDS
from guardrun.store.snapshots import is_taking_snapshots

pytestmark = pytest.mark.usefixtures("builder")
GIT = "git -c user.name=t -c user.email=t@t"


def bytes_sent(box, record):
    lines = (box.folder(record["id"]) / "events.jsonl").read_text().splitlines()
    return sum(event["bytes"] for event in map(json.loads, lines) if event["event"] == "sending")


def test_words_stay_words(box):
    words = ["a b", "$(touch x)", "'", "*", "", "-o", "new\nline", os.fsdecode(b"\xff")]

    done = box.guardrun("run", "--", "printf", "[%s]", *words)

    assert done.stdout == os.fsencode("".join(f"[{word}]" for word in words))


def test_only_what_has_changed_is_sent_and_the_workspace_stays_warm(box):
    box.write("committed").write_bytes(os.urandom(300_000))
    box.commit()
    box.write("untracked").write_bytes(os.urandom(5_000_000))  # more than one piece
    box.shell("git tag v1 && git branch topic")
    job = """cat build/made answer; git describe --tags; git branch --list 'topic*'
        mkdir -p build; echo warm >build/made"""
    first = box.run(job)
    box.write("answer", "43\n")
    box.shell("git branch -m topic topic/one")

    second = box.run(job)

    assert box.last.out == "warm\n43\nv1\n  topic/one\n"
    assert bytes_sent(box, first) > 5_300_000 and 0 < bytes_sent(box, second) < 1000
    assert bytes_sent(box, box.run("true")) == 0


def test_a_shallow_clone_before_and_after_it_is_deepened(box):
    for number in (2, 3):
        box.commit(answer=f"{number}\n")
    clone = box.root / "clone"
    box.shell(f"git clone -q --depth 1 file://{box.work} {clone}")

    assert box.run("cat answer; git rev-list --count HEAD", cwd=clone) and box.last.out == "3\n1\n"

    box.shell("git fetch -q --unshallow", cwd=clone)
    assert box.run("cat answer", "--ref", "HEAD~2", cwd=clone) and box.last.out == "42\n"


def test_against_fail_first_and_rerun(box):
    suite = f"if grep -q 42 answer; then {reporting(sum='pass')} else {reporting(sum='fail')} exit 1; fi"
    box.write("answer", "41\n")
    record = box.run(suite, "--report", "report.xml", "--against", "HEAD")
    assert ending(record) == "completed fail 1" and record["comparison"]["new"] == ["T.sum"]

    box.commit()
    box.write("answer", "42\n")
    again = box.guardrun("rerun", record["id"], env={"GUARDRUN_ON": None})
    assert again.code == 0 and box.records()[-1]["remote"]["target"] == SSH
    assert box.json("compare", record["id"], "last")["fixed"] == ["T.sum"]

    proof = box.run(suite, "--report", "report.xml", "--fail-first", "HEAD")
    assert ending(proof) == PASSED and proof["proof"]["red"] == ["T.sum"]
    assert "T.sum" in box.guardrun("report", "last").out


def test_runs_take_turns_there_and_each_tests_its_own_source(box, far):
    first = box.submit("hold; cat answer")
    held(box, far)
    box.write("answer", "second\n")
    second = box.submit("cat answer", "--no-lock")  # the lock is the builder's business
    box.waiting(f"its turn on {SSH}: the heavy lock")
    box.write("answer", "third\n")
    late = box.run("touch $BOX/work/ran", "--queue-timeout", "1s")

    assert ending(late) == "not_started queue_timeout none 75" and "the heavy lock" in late["message"]
    assert f"is running on {SSH} (far)" in box.guardrun("status").out
    far.release()
    assert box.guardrun("wait", first, second).code == 0
    assert [box.guardrun("logs", run).out for run in (first, second)] == ["42\n", "second\n"]
    assert not (far / "ran").exists()


def test_the_builder_keeps_its_floors_and_the_job_its_limits(box, far):
    record = box.run("true", "--disk-floor", "900TiB", "--memory", "300MiB", "--jvm-heap", "64MiB")
    assert ending(record) == PASSED and record["memory_limit"] == 300 << 20
    assert "=64m" in record["injected"]["JAVA_TOOL_OPTIONS"]

    record = box.run("true", "--disk-need", "900TiB")
    assert ending(record) == "not_started disk_floor none 75" and SSH in record["message"]


def test_fresh_clears_only_the_workspaces_caches(box, far):
    shared = box.home / "shared/cache"
    caches = "--caches", "build", "--caches", "~/caches/{cwd_slug}", "--caches", shared
    script = 'own=~/caches/${PWD//\\//_}; ls build "$own"; mkdir -p build "$own"; touch build/a "$own/b"'
    box.run(script, *caches)
    (kept := far.home / "shared/cache").mkdir(parents=True)

    record = box.run(script, "--fresh", *caches)

    assert len(record["removed_caches"]) == 2 and kept.exists()
    assert any(str(shared) in note for note in record["notes"])


def test_a_cancel_there_is_no_verdict_here(box, far):
    run = box.start("trap 'exit 1' TERM; hold")
    record = held(box, far)

    assert far.guardrun("cancel", record["remote"]["run_id"], "--lane", record["lane"]).code == 0

    assert run.finish().code == 75 and ending(box.records()[0]) == "interrupted remote_lost none 75"


def test_the_far_watchers_die(box, far):
    run = box.start("hold")
    held(box, far)
    _, (keeper, supervisor) = far_guardruns(far)

    kill_together(keeper, supervisor)

    assert run.finish().code == 75 and ending(box.records()[0]) == "interrupted supervisor_lost none 75"
    wait_for(lambda: not far.processes())


def test_the_far_watchers_hold_nothing_of_the_session_that_forked_them(box, far):
    run = box.start("hold; echo after")
    held(box, far)
    (session,), watchers = far_guardruns(far)

    assert not is_taking_snapshots(far.state)  # which would keep retention from all the source there
    assert [os.getsid(watcher) for watcher in watchers] == watchers
    kill_together(session)
    far.release()

    assert run.finish()[:2] == (0, b"after\n")


def test_a_frozen_server_is_noticed(box, far, site):
    run = box.start("hold; echo after", "--reconnect-timeout", "10s")
    held(box, far)
    frozen = site.cut_connections(signal.SIGSTOP)
    far.release()

    assert run.finish()[:2] == (0, b"after\n")
    for login in frozen:
        login.kill()


def test_output_that_the_far_log_has_dropped_meanwhile_is_counted(box, far, site):
    far.env["GUARDRUN_LOG_LIMIT"] = "64KiB"
    connect(box, far, site)
    run = box.start("hold; seq 100000", "--log-limit", "64KiB")
    held(box, far)
    site.kill("sshd")
    site.cut_connections()
    far.release()
    far.finished(far.records()[0]["id"])
    site.revive()

    done = run.finish()

    assert done.code == 0 and done.out.startswith("1\n2\n") and done.out.endswith("\n100000\n")
    assert "of output came faster than it could be fetched" in done.err
    assert box.records()[0]["usage"]["log_bytes"] == len(box.shell("seq 100000").stdout)


def test_a_server_that_is_busy_with_logins_is_tried_again(box, site):
    busy = f'mkdir {box.root}/tried && echo "kex_exchange_identification: reset" >&2 && exit 255; exec "$@"'

    assert ending(box.run("true", "--ssh-command", shlex.join(["sh", "-c", busy, "sh", *site.ssh]))) == PASSED


def test_a_second_ctrl_c_does_not_wait_for_a_server_that_is_gone(box, far, site):
    run = box.start("hold")
    held(box, far)
    site.kill("sshd")
    site.cut_connections()

    wait_for(lambda: run.send_signal(signal.SIGINT) or run.poll(), seconds=CONTACT_SECONDS - 5)

    (record,) = box.records()
    assert ending(record) == "interrupted cancelled none 130" and record["remote"]["stop_confirmed"] is False


def test_a_reader_that_does_not_read_holds_up_no_cancel(box, far):
    run = box.start("head -c 20000000 /dev/zero; hold")
    held(box, far)

    assert ending(box.json("cancel", "last")[0]) == "interrupted cancelled none 143"
    assert len(box.guardrun("logs", "last").stdout) == 20_000_000
    assert run.wait(30) == 143


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (("--on", f"{SSH}:23"), "Connection refused. See that `ssh far true` works"),
        (("--remote-command", "/no/guardrun"), "Install guardrun there"),
        (("--remote-command", f"sh -c 'exec {sys.executable} -m guardrun far 0' sh"), "the same release"),
        (("--ssh-command", "no-such-ssh"), "check ssh_command"),
    ],
)
def test_what_is_set_up_wrongly_starts_nothing_and_is_named(box, far, flags, remedy):
    record = box.run('touch "$BOX/work/ran"', *flags)

    assert ending(record) == "not_started remote_unavailable none 75" and remedy in record["message"]
    assert not (box / "ran").exists() and box.guardrun("audit").code == 0
    doctor = box.guardrun("doctor", *flags)
    assert doctor.code == 1 and remedy.rpartition(". ")[2] in doctor.out


def test_an_unknown_host_key_is_refused_without_a_prompt(box, site):
    ssh = " ".join((*site.ssh, "-o HostKeyAlias=stranger -o StrictHostKeyChecking=ask"))

    record = box.run("true", "--ssh-command", ssh)

    assert record["reason"] == "remote_unavailable" and "Host key verification failed" in record["message"]


def test_doctor_looks_past_a_login_scripts_chatter(box, far):
    variables = " ".join(f"{name}={value}" for name, value in far.env.items())
    chatty = f"""sh -c 'printf "Welcome\\nto far"; exec env {variables} {" ".join(GUARDRUN)} "$@"' sh"""

    report = box.json("doctor", "--remote-command", chatty)

    assert report["ok"]
    assert {"connection", "far guardrun", "far git", "far machine"} <= {
        c["subject"] for c in report["checks"]
    }
