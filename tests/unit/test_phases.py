"""A run's phases, the steps between them, and its place in the store."""

import errno
import json
import os
import time

import pytest
from shelf import PASS

from guardrun import codec
from guardrun.cli import dispatch
from guardrun.ending import recovery
from guardrun.ending.cancellation import CANCEL_REQUESTED
from guardrun.ending.finish import finish
from guardrun.ending.recovery import settle
from guardrun.model import Breach, Outcome, Reason, Record, Role, Verdict
from guardrun.store import wakeups
from guardrun.store.phase import Answer, Event, Phase, answer


def test_a_run_goes_through_its_phases(shelf):
    claimed = shelf.accept(submitted=True)
    phases = [claimed.phase]
    claimed.admitted(None, None)
    phases.append(claimed.phase)
    phases.append(shelf.finish(claimed, PASS).phase)

    assert phases == [Phase.QUEUED, Phase.ADMITTED, Phase.FINISHED]
    assert shelf.accept().phase is Phase.WAITING


def test_a_refused_run_is_not_queued_again(shelf):
    claimed = shelf.accept(submitted=True)
    claimed.stopped_by(Breach(Reason.QUEUE_TIMEOUT, "too late"))

    assert (claimed.phase, claimed.answer_to(Event.WATCHERS_GONE)) == (Phase.REFUSED, Answer.END)


def test_a_run_that_started_a_process_is_not_queued_again_though_its_journal_is_damaged(shelf):
    claimed = shelf.accept(submitted=True)
    (claimed.run / "ledger").touch()
    (claimed.run / "journal").write_text("damaged")
    claimed.reread_journal()

    assert claimed.phase is Phase.ADMITTED


def test_a_run_that_started_a_process_is_not_called_unstarted_though_its_journal_is_damaged(shelf):
    claimed = shelf.accept(submitted=True)
    (claimed.run / "ledger").touch()
    (claimed.run / "journal").write_text("damaged")
    claimed.claim.release()
    record = settle(shelf.store, claimed.run)

    assert (record.outcome, record.reason) == (Outcome.INTERRUPTED, Reason.SUPERVISOR_LOST)


def test_only_a_run_without_a_turn_is_ever_watched_or_queued_again():
    going_on = {
        phase for phase in Phase for event in Event if answer(phase, event) in (Answer.WATCH, Answer.REQUEUE)
    }

    assert going_on == {Phase.QUEUED, Phase.WAITING}
    assert [event for event in Event if answer(Phase.QUEUED, event) is Answer.END] == [Event.CANCELLED]


def test_a_submitted_runs_admission_is_on_disk_before_its_job_can_start(shelf, monkeypatch):
    claimed, synced = shelf.accept(submitted=True), []
    monkeypatch.setattr(os, "fdatasync", lambda _: synced.append(claimed.run.journal().admitted))
    claimed.admitted(None, None)

    assert synced == [True]


def test_the_newest_run_stays_the_newest_when_the_clock_steps_back(shelf, monkeypatch):
    before = shelf.finish(shelf.accept())
    monkeypatch.setattr(time, "time_ns", lambda real=time.time_ns: real() - 86400 * 10**9)
    after = shelf.accept()

    assert [run.id for run in shelf.store.runs(newest_first=True)] == [after.run.id, before.run.id]


def test_a_removed_marker_is_put_back_only_for_an_unfinished_run(shelf):
    unfinished, finished = shelf.accept(), shelf.finish(shelf.accept())
    (shelf.store / "active" / unfinished.run.id).unlink()
    (shelf.store / "active").rmdir()

    assert [shelf.queue.restore(claimed.run) for claimed in (unfinished, finished)] == [True, False]
    assert shelf.queue.active() == [unfinished.run.id]


def test_a_later_releases_reason_is_kept_as_it_was_written(shelf):
    stored = json.loads(codec.dumps(shelf.finish(shelf.accept()).record)) | {"reason": "not_yet_invented"}
    record = codec.decode(Record, stored)

    assert (record.reason, record.reason.is_hang) == ("not_yet_invented", False)
    assert json.loads(codec.dumps(record)) == stored
    with pytest.raises(ValueError, match="not a valid Reason"):
        codec.decode(Record, stored | {"reason": 7})


@pytest.mark.parametrize("code", [0, 1, "a message"])
def test_a_stray_system_exit_is_guardruns_own_failure(monkeypatch, capfd, code):
    def leave(_):
        raise SystemExit(code)

    monkeypatch.setattr(dispatch, "_run", leave)

    assert dispatch.dispatch(["status"]) == 125
    assert "a bug in guardrun" in capfd.readouterr().err


def test_a_finished_run_does_not_fail_for_want_of_a_descriptor_to_wake_the_others(shelf, monkeypatch):
    def no_descriptor(_):
        raise OSError(errno.EMFILE, "Too many open files")

    claimed = shelf.accept()
    monkeypatch.setattr(wakeups, "names_in", no_descriptor)

    assert finish(claimed, CANCEL_REQUESTED.ending(started=False), lambda: None)
    assert claimed.run.record().reason is Reason.CANCELLED


def test_a_run_that_recovery_fails_to_judge_is_lost_and_leaves_the_queue(shelf, monkeypatch):
    claimed = shelf.accept()
    claimed.admitted(None, None)
    claimed.round_began(1, Role.OWN)
    claimed.claim.release()
    monkeypatch.setattr(recovery.Rounds, "close_round", lambda *_: 1 / 0)

    record = settle(shelf.store, claimed.run)

    assert (record.outcome, record.verdict) == (Outcome.INTERRUPTED, Verdict.NONE)
    assert record.reason is Reason.SUPERVISOR_LOST
    assert "division by zero" in claimed.run.events_file.read_text()
    assert not shelf.queue.is_active(record.id)
