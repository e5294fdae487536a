"""A Slurm job, on its node: one guarded run, in a state directory of its own inside the job's folder."""

import signal
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from subprocess import TimeoutExpired

from guardrun import codec
from guardrun.api import follow
from guardrun.api.context import Context
from guardrun.api.hosted import WIND_UP_SECONDS, start_keeper
from guardrun.checkout.git import object_format_of
from guardrun.checkout.repository import Repository
from guardrun.errors import Refusal
from guardrun.executor.remote.messages import Order
from guardrun.far.runs import far_context, start_run
from guardrun.host import libc
from guardrun.host.deadline import Deadline
from guardrun.host.signals import CANCELLING, SignalPipe
from guardrun.store.far import JobFolder, Key, Note
from guardrun.store.state import Store

BORROW_SECONDS = 120
LOOK_SECONDS = 0.3
PR_SET_PDEATHSIG = 1
# The allocation is the job's turn, and a scope of systemd's would take the job out of Slurm's cgroup. The
# run is removed when it has been collected. These are variables, so that a run inside the job has them too.
_ON_A_NODE = {
    "GUARDRUN_LOCK": "false",
    "GUARDRUN_CGROUP": "off",
    "GUARDRUN_KEEP_DAYS": "30",
    "GUARDRUN_KEEP_SIZE": "1000GiB",
    "SLURM_EXPORT_ENV": "ALL",  # sbatch's --export=NONE would leave the job's own srun without a PATH
}


def run_job(spool_path: Path, key: str, lane: str, environment: Mapping[str, str]) -> None:
    signals = SignalPipe(CANCELLING)
    spool = Store(spool_path)
    folder = JobFolder(spool, key)
    # Slurm can run one submission twice, and a job that has been given up may still get a node.
    if not folder.claim(f"{environment.get('SLURM_JOB_ID', '')}@{environment.get('SLURMD_NODENAME', '')}"):
        raise Refusal(f"{folder.path} is gone, or is another job's, so nothing was run.")
    try:
        environment = {**environment, **_ON_A_NODE, "GUARDRUN_STATE_DIR": str(folder.state_dir)}
        _run(spool, folder, key, lane, environment, signals)
    finally:
        _note_signals(folder, signals)
        folder.write(Note.DONE)


def _run(
    spool: Store, folder: JobFolder, key: str, lane: str, environment: Mapping[str, str], signals: SignalPipe
) -> None:
    order = codec.loads(Order, folder.read(Note.ORDER))
    if time.time() > order.request.expires_at + order.request.settings.grace + BORROW_SECONDS:
        raise Refusal("The job got its node after its queue_timeout.")
    order = order._replace(settings=tuple(name for name in order.settings if name != "slots"))
    context = far_context(environment, lane, light=order.request.settings.light)
    context.store.create()
    _borrow_source(context, spool, order)
    if _must_stop(folder, signals):
        return
    own_key = Key(context.store, key)
    start_own_keeper = partial(start_keeper, context, before_exec=_cancel_when_orphaned)
    keeper = start_run(context, own_key, order, start_own_keeper)
    assert keeper, "only the job that has the claim comes here"
    run = context.store.run(own_key.holder() or "")
    next_look = 0.0
    for _ in follow.until_over(context, [run], seconds=None):
        if time.monotonic() >= next_look:
            next_look = time.monotonic() + LOOK_SECONDS
            if _must_stop(folder, signals):
                run.ask_to_cancel()
                context.queue.wake(run.id)
    with suppress(TimeoutExpired):
        keeper.wait(WIND_UP_SECONDS)


def _cancel_when_orphaned() -> None:
    libc.prctl(PR_SET_PDEATHSIG, signal.SIGTERM)


def _borrow_source(context: Context, spool: Store, order: Order) -> None:
    snapshot = order.request.snapshot
    assert snapshot
    deadline = Deadline(BORROW_SECONDS, waiting_for="git")
    own, shared = (
        Repository(store.path, snapshot.repository, context.environment, deadline)
        for store in (context.store, spool)
    )
    with own.writing(BORROW_SECONDS):
        own.prepare(object_format_of(snapshot.tested.commit))
        shared.share_with(own.path)


def _must_stop(folder: JobFolder, signals: SignalPipe) -> bool:
    _note_signals(folder, signals)
    notes = folder.notes()
    return Note.CANCEL in notes or Note.SIGNALLED in notes or not notes


def _note_signals(folder: JobFolder, signals: SignalPipe) -> None:
    if signals.received():
        folder.write(Note.SIGNALLED)
