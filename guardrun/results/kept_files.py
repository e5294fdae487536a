"""Keeps copies of a round's reports and artifacts with the run."""

import glob
import shutil
import stat
from collections.abc import Sequence
from pathlib import Path

from guardrun.config.units import MIB, size
from guardrun.errors import explain
from guardrun.host.folders import disk_usage
from guardrun.host.globs import Search, shown
from guardrun.host.secrets import chunks_of
from guardrun.results.authorship import Files
from guardrun.store.files import remove
from guardrun.store.request import Request
from guardrun.store.run import Run, copy_of
from guardrun.words import counted

KEPT_PER_RUN = 128 * MIB
DEEPEST = 100
CRASH_LOGS = "hs_err_pid*.log"


def find_artifacts(request: Request, crash_logs: Sequence[str] = ()) -> Files:
    search = Search(request.cwd)
    for pattern in (*request.settings.artifact, CRASH_LOGS, *map(glob.escape, crash_logs)):
        search.add(pattern, with_contents=True)
    return search.files


def keep_copies(run: Run, number: int, reports: Files, artifacts: Files, cwd: Path) -> list[str]:
    """Returns a note if some could not be kept."""
    files = {
        path: status.st_size
        for path, status in {**reports, **artifacts}.items()
        if stat.S_ISREG(status.st_mode)
    }
    if not files:
        return []
    room, secrets = KEPT_PER_RUN - disk_usage(run.files_folder), run.secrets()
    unkept: list[tuple[Path, str]] = []
    for path, length in files.items():
        destination = copy_of(run, number, shown(path, cwd))
        try:
            if length > room:
                raise OSError(f"a run keeps {size(KEPT_PER_RUN)} of files")
            if len(destination.parts) > DEEPEST:
                raise OSError(f"it lies more than {DEEPEST} folders deep")
            destination.parent.mkdir(parents=True, exist_ok=True)
            # Both quote a JVM's arguments. Any other artifact may be binary, and a mask would damage it.
            if path in reports or path.match(CRASH_LOGS):
                with open(destination, "wb") as file:
                    file.writelines(secrets.masked_stream(chunks_of(path)))
            else:
                shutil.copyfile(path, destination)
            room -= length
        except OSError as error:
            remove(destination)
            unkept.append((shown(path, cwd), explain(error)))
    if not unkept:
        return []
    first, why = unkept[0]
    return [f"No copy was kept of {counted(len(unkept), 'file')}, the first {first}: {why}."]
