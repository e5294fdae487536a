"""`status --watch`. Everything is a rich `Text`, so that a name is never read as markup."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from guardrun.api.status import Status, Unfinished
from guardrun.store.state import Store
from guardrun.views.failures import latest_line
from guardrun.views.progress import progress_bar, waiting_in_brief
from guardrun.views.status import activity, age, failures_so_far, lost_verdict, machine_lines, unseen_queue
from guardrun.views.text import title, utc
from guardrun.words import plain


def _line(text: str, style: str = "") -> Text:
    return Text(plain(text), style, no_wrap=True, overflow="ellipsis")


def _run_lines(entry: Unfinished, lane_width: int, style: str) -> list[Text]:
    record, live = entry
    heading = _line(f"  {record.id}  {record.lane:<{lane_width}}  {age(record):>6}  {title(record, 200)}")
    heading.stylize(style, 2, 2 + len(record.id))
    doing = waiting_in_brief(live.waiting) if live.waiting else activity(record, live)
    bar = progress_bar(record, live)
    failures = [_line(f"      {line}", "red") for line in failures_so_far(live)]
    lost = [_line(f"      {line}", "yellow") for line in lost_verdict(live)]
    return [heading, _line(f"      {bar} {doing}" if bar else f"      {doing}"), *failures, *lost]


def screen(store: Store, status: Status, height: int) -> RenderableType:
    machine = Table.grid(padding=(0, 2))
    machine.add_column(no_wrap=True, min_width=7)
    machine.add_column(ratio=1)
    machine.expand = True
    for label, text in machine_lines(status):
        machine.add_row(_line(label, "bold"), _line(text))
    lane_width = max((len(record.lane) for record, _ in (*status.running, *status.queued)), default=0)
    lines = [Text(), _line(f"Running ({len(status.running):,})", "bold")]
    for entry in status.running:
        lines += _run_lines(entry, lane_width, "green")
        if (said := latest_line(store.run(entry.record.id))) is not None:
            lines.append(_line(f"      | {said}", "dim"))
    queued = len(status.queued) + status.not_listed
    lines += [Text(), _line(f"Queued ({queued:,})", "bold")]
    fitting = max(0, (height - 3 - machine.row_count - len(lines)) // 2)
    for entry in status.queued[:fitting]:
        lines += _run_lines(entry, lane_width, "yellow")
    if more := queued - len(status.queued[:fitting]):
        lines.append(_line(f"  … and {more:,} more", "dim"))
    if status.other_account:
        lines.append(_line(unseen_queue(status.other_account), "dim"))
    heading = _line(f"guardrun at {utc(status.as_of)} UTC (Ctrl-C to leave)", "dim")
    return Group(heading, Text(), machine, *lines)
