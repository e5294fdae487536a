"""The shards of a batch as one suite, with one record that every view can show."""

from collections.abc import Sequence

from guardrun.api import history
from guardrun.api.context import Context
from guardrun.model import (
    Doubt,
    DoubtKind,
    Ending,
    Exit,
    Findings,
    Outcome,
    Processes,
    Record,
    State,
    Verdict,
)
from guardrun.results.believed import suite_table
from guardrun.results.judge import weigh
from guardrun.results.parts import ending_of_whole, parts_of, whole
from guardrun.results.table import Status, Table
from guardrun.store import batches
from guardrun.store.run import Run
from guardrun.store.state import Store


def is_sharded(store: Store, reference: str) -> bool:
    runs = batches.runs_of(store, reference)
    return bool(runs and runs[0].record().shard)


def find_whole(context: Context, reference: str) -> tuple[Run, Record]:
    """A run and its record. For a batch of shards, the suite's record and the shard that says most of it."""
    if not is_sharded(context.store, reference):
        run = history.find(context, reference)
        return run, run.record()
    runs = history.find_all(context, [reference])
    telling = min(
        runs, key=lambda run: (run.record().outcome is not None, run.record().verdict is Verdict.PASS)
    )
    return telling, suite_of(context.store, reference)[0]


def all_wholes(context: Context, references: Sequence[str]) -> list[tuple[Run, Record]]:
    """Finds the wholes of several references. Any other batch stands for each of its runs."""
    found: list[tuple[Run, Record]] = []
    for reference in references:
        if is_sharded(context.store, reference):
            found.append(find_whole(context, reference))
        else:
            found += [(run, run.record()) for run in history.find_all(context, [reference])]
    return found


def suite_of(store: Store, batch: str) -> tuple[Record, Table]:
    """Returns its record, which is masked, and its tests, which are not."""
    runs = [history.last_part(store, run) for run in batches.runs_of(store, batch)]
    records, secrets = [run.unmasked_record() for run in runs], store.secrets_of(run.id for run in runs)
    table = whole([suite_table(store, record) for record in records if record.outcome])
    # A test that one shard was told of, and that none took.
    table = table.with_results(
        test._replace(status=Status.planned) if test.status is Status.left_out else test
        for test in table.results
    )
    suite = _common_to(records, batch, table)
    if any(record.outcome is None for record in records):
        return secrets.masked_in(suite), table
    request = runs[0].request()
    endings = [_ending_of(record) for record in records]
    if request.shard and len(records) < request.shard.of:
        doubt = Doubt(DoubtKind.UNFINISHED, "some of its shards are no longer kept", "Raise keep_size")
        endings.append(weigh(Ending(Outcome.COMPLETED, Verdict.PASS, Exit.OK, ""), [doubt]))
    # One shard is a whole run, and has been judged as that.
    expected = 0 if request.goes_by_exit_code or len(records) == 1 else request.settings.expect_tests
    ending = ending_of_whole(table, endings, (), expected)
    ending = ending._replace(tests=table.counts if table.results else None)
    finished_at = max(one.finished_at or "" for one in records)
    return secrets.masked_in(
        suite._replace(state=State.FINISHED, finished_at=finished_at, ending=ending)
    ), table


def _common_to(records: Sequence[Record], batch: str, table: Table) -> Record:
    first, starts = records[0], [record.started_at for record in records if record.started_at]
    remaining = tuple(process for record in records for process in record.processes.remaining)
    causes = tuple(cause._replace(run=record.id) for record in records for cause in record.triage or ())
    has_triage = any(record.triage is not None for record in records)
    return Record(
        first.schema,
        batch,
        first.lane,
        first.name,
        first.command,
        first.cwd,
        State.RUNNING if starts else State.QUEUED,
        min(record.queued_at for record in records),
        min(starts, default=None),
        processes=Processes(
            remaining=remaining, proven_empty=all(one.processes.proven_empty for one in records)
        ),
        submitted=True,
        source=first.source and first.source._replace(workspace=None),
        notes=tuple(dict.fromkeys(note for record in records for note in record.notes)),
        batch=batch,
        findings=Findings(parts=parts_of(table), triage=causes if has_triage else None),
    )


def _ending_of(record: Record) -> Ending:
    assert record.ending and record.shard
    message = f"Shard {record.shard.number} of {record.shard.of}, run {record.id}: {record.message}"
    if record.can_continue or (record.ending.was_stopped and not record.tests):
        message += f" `guardrun rerun {record.id} --unfinished` completes it."
    return record.ending._replace(message=message)
