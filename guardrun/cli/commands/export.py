"""Write a finished run's record, log, reports and dumps to one archive. In the unpacked folder,
`sha256sum -c SHA256SUMS` verifies them."""

import argparse
from pathlib import Path

from guardrun.api import history
from guardrun.cli import flags
from guardrun.cli.console import emit, emit_json
from guardrun.cli.context import open_context
from guardrun.errors import Refusal
from guardrun.words import plain

EXAMPLE = "guardrun export last --output evidence.tar.gz"


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_run(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: guardrun-ID.tar.gz")
    flags.add_json(parser)
    flags.add_settings(parser)


def main(arguments: argparse.Namespace) -> int:
    from guardrun.api.export import write_archive
    from guardrun.cli.outputs import replacing

    run = history.find(open_context(arguments, lenient=True), arguments.run)
    if (record := run.record()).outcome is None:
        raise Refusal(f"Run {run.id} is still {record.state}. `guardrun wait {run.id}` waits for its end.")
    path = arguments.output or Path(f"guardrun-{run.id}.tar.gz")
    with replacing(path, mode=0o600) as file:
        names = write_archive(run, file)
    if arguments.json:
        emit_json({"id": run.id, "archive": path.absolute(), "files": names})
    else:
        emit(plain(str(path)))
    return 0
