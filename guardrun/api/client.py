"""`guardrun.Client`: guardrun for Python programs."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from guardrun.api import control, follow, history, hosted, status
from guardrun.api.context import Context
from guardrun.api.requests import Draft
from guardrun.api.rerun import plan_rerun
from guardrun.api.run import plan_run
from guardrun.api.shards import submit_shards
from guardrun.api.status import Live, Observer, Status
from guardrun.api.submit import submit
from guardrun.api.suites import all_wholes, find_whole
from guardrun.api.verdict import KnownVerdict, known_verdict
from guardrun.config.kinds import mismatch
from guardrun.config.layers import as_toml
from guardrun.config.options import ONLY_WHEN_SUBMITTED, OPTIONS, Options
from guardrun.config.settings import DECLARED
from guardrun.errors import Refusal, suggestion
from guardrun.host.caller import Caller
from guardrun.host.identity import read_proc
from guardrun.model import Record
from guardrun.store import log
from guardrun.store.run import Run

Command = Sequence[str | os.PathLike[str]]


class Client:
    """Runs and follows guarded commands, as the command line would in one directory and environment.

    Wherever a method takes keywords, they are settings such as `timeout="45m"` and `lane="shop"`. `run` and
    `submit` also take their command's options, such as `name` and `repeat`. A `run` argument is a run's id,
    its name, or "last". Whatever would exit 125 on the command line raises `Refusal`, and remarks that would
    go to stderr go to the "guardrun" logger.

    Threads may share a client. It installs no signal handler, never forks this process, and waits for no
    child but its own.
    """

    def __init__(
        self, cwd: str | os.PathLike[str] | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        """By default, the directory and the environment that this process has now."""
        self.cwd = Path(os.path.realpath(os.getcwd() if cwd is None else cwd))
        self.env = dict(os.environ if env is None else env)

    def run(self, command: Command, **keywords: Any) -> Record:
        """Run the command once it has its turn, and return its final record. No daemon is needed.

        The job has no stdin, and its output goes to the log. An exception in this thread, such as
        KeyboardInterrupt, cancels the run.
        """
        options, settings = _split(keywords, [name for name in OPTIONS if name not in ONLY_WHEN_SUBMITTED])
        context = self._context(settings)
        return hosted.run_to_its_end(
            context, plan_run(context, self._caller(), Draft(_words(command), options))
        )

    def submit(self, command: Command, **keywords: Any) -> Record:
        """Queue the command for the daemon, and return its record at once. The run outlives this process.

        With `shards`, the record is that of the whole suite, and its id is the batch's.
        """
        options, settings = _split(keywords, list(OPTIONS))
        context = self._context(settings, submitted=True)
        draft = Draft(_words(command), options)
        if options.shards:
            batch = submit_shards(context, self._caller(), draft).records[0].batch
            return find_whole(context, str(batch))[1]
        return submit(context, self._caller(), draft).record

    def wait(self, run: str, seconds: float | None = None, **settings: Any) -> Record:
        """The final record, or the unfinished one if the time is up first. That costs the run nothing.

        For a batch it is that of the first run that is unfinished or else has not passed, if there is one.
        """
        context = self._context(settings, lenient=True)
        references = history.with_whole_batches(context, [run])
        runs = history.find_all(context, references)
        is_batch = len(runs) > 1 or runs[0].record().shard
        follow.refuse_deadlock(context, runs)
        for _ in follow.until_over(context, runs, seconds):
            pass
        records = [record for _, record in all_wholes(context, references if is_batch else [runs[0].id])]
        return min(records, key=lambda record: (record.ending is not None, record.exit_code == 0))

    def cancel(self, run: str, **settings: Any) -> Record:
        """Stop a run of this lane, and return its final record once its processes are gone."""
        context = self._context(settings, lenient=True)
        whole, parts = _with_parts(context, run)
        control.cancel(context, control.runs_to_cancel(context, [part.id for part in parts]))
        return find_whole(context, whole)[1]

    def rerun(self, run: str, *, failed: bool = False, unfinished: bool = False, **keywords: Any) -> Record:
        """Queue an earlier run's command again, as `guardrun rerun --submit` does."""
        options, settings = _split(keywords, [name for name in OPTIONS if name != "shards"])
        asked = options._replace(failed=failed, unfinished=unfinished)
        context, draft = plan_rerun(self._context(settings, submitted=True), run, asked)
        return submit(context, self._caller(), draft).record

    def verdict(self, command: Command, **settings: Any) -> KnownVerdict:
        """What earlier runs say of the command on the files that are here now, as `guardrun verdict` does."""
        return known_verdict(self._context(settings), _words(command))

    def record(self, run: str, **settings: Any) -> Record:
        return find_whole(self._context(settings, lenient=True), run)[1]

    def live(self, run: str, **settings: Any) -> Live | None:
        """What an unfinished run is doing or waiting for. None once it is finished."""
        context = self._context(settings, lenient=True)
        found = find_whole(context, run)[0]
        record = found.record()
        return None if record.outcome else Observer(context.queue).live(found, record)

    def logs(self, run: str, **settings: Any) -> bytes:
        """The job's output so far. Past `log_limit`, only its head and its tail are kept."""
        found = history.find(self._context(settings, lenient=True), run)
        return b"".join(piece for _, piece in log.read(found))

    def status(self, **settings: Any) -> Status:
        """What is running and waiting, in every lane unless `lane` is given."""
        return status.status(self._context(settings, lenient=True))

    def _context(
        self, keywords: Mapping[str, Any], *, submitted: bool = False, lenient: bool = False
    ) -> Context:
        settings = dict(keywords)
        config_file = settings.pop("config", None)
        if unknown := settings.keys() - DECLARED.keys():
            name = min(unknown)
            raise Refusal(f"There is no setting {name!r} here.{suggestion(name, [*DECLARED, *OPTIONS])}")
        return Context(
            self.cwd,
            self.env,
            settings,
            remark=logging.getLogger("guardrun").warning,
            config_file=Path(config_file) if config_file else None,
            submitted=submitted,
            lenient=lenient,
        )

    def _caller(self) -> Caller:
        # os.umask can only read the mask by changing it, which another thread would notice.
        umask = read_proc("self/status").partition(b"Umask:")[2].split()[0]
        return Caller(self.env, int(umask, 8))


def _with_parts(context: Context, reference: str) -> tuple[str, list[Run]]:
    """Its id, and the run itself or its shards."""
    whole = find_whole(context, reference)[1].id
    return whole, history.find_all(context, [whole])


def _words(command: Command) -> list[str]:
    if isinstance(command, str):
        raise Refusal('The command must be a list of words. For shell syntax, give ["sh", "-c", text].')
    words = [os.fspath(word) for word in command]
    if any("\0" in word for word in words):
        raise Refusal("The command has a NUL character in it, which no argument can hold.")
    return words


def _split(keywords: Mapping[str, Any], option_names: Sequence[str]) -> tuple[Options, dict[str, Any]]:
    """The options among the keywords, parsed, and the rest."""
    options = {}
    for name in option_names:
        if (value := keywords.get(name)) is not None:
            try:
                options[name] = OPTIONS[name].kind.parse(as_toml(value))
            except ValueError as error:
                raise Refusal(mismatch(name, error, value)) from None
    rest = {name: value for name, value in keywords.items() if name not in option_names}
    return Options.of(**options), rest
