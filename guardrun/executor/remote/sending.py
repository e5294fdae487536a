"""Sends a snapshot's commits, as a git pack of only those objects that the far side lacks."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from guardrun.checkout.packs import known_objects, shallow_commits, users_refs, write_pack
from guardrun.checkout.repository import Repository
from guardrun.executor.remote.connection import Connection, FarRefusal
from guardrun.executor.remote.messages import PIECE_BYTES, Errand, History, Holdings
from guardrun.executor.remote.orders import far_name
from guardrun.host.deadline import Deadline
from guardrun.store.claimed import ClaimedRun

PACK_SECONDS = 600


class _WhileWanted(Deadline):
    """It is looked at often while git runs, so that git is stopped as soon as `check` raises."""

    def __init__(self, check: Callable[[], None]) -> None:
        super().__init__(PACK_SECONDS, waiting_for="git to pack the source")
        self._check = check

    def comes_in_time(self, wait_up_to: Callable[[float], object]) -> bool:
        while self.left and not wait_up_to(0.1):
            self._check()
        return bool(wait_up_to(0))


def send_source(
    connection: Connection, claimed: ClaimedRun, environment: Mapping[str, str], check: Callable[[], None]
) -> None:
    snapshot = claimed.asked.snapshot
    assert snapshot

    def repository() -> Repository:  # with a deadline of its own, since an upload may rightly take long
        return Repository(claimed.store.path, snapshot.repository, environment, _WhileWanted(check))

    history = History(
        far_name(snapshot.repository),
        tuple(snapshot.commits),
        users_refs(repository()),
        shallow_commits(repository()),
    )
    holdings, _ = connection.ask(Errand.OFFER, Holdings, history)
    wanted = {*history.commits, *history.refs.values()}
    # An earlier snapshot is no ancestor of this one, so git must be told that its files are there too.
    held = [*holdings.tips, *holdings.snapshots, *(f"{commit}^{{tree}}" for commit in holdings.snapshots)]
    claimed.run.scratch_folder.mkdir(0o700, exist_ok=True)
    pack = claimed.run.scratch_folder / "source.pack"
    # The second attempt sends everything, as is needed once a shallow clone has been deepened.
    for left_out in (held, []):
        if not wanted.issubset(left_out):
            write_pack(repository(), wanted, known_objects(repository(), left_out), pack)
            claimed.events.note("sending", bytes=pack.stat().st_size)
            with open(pack, "rb") as file:
                while piece := file.read(PIECE_BYTES):
                    check()
                    connection.tell(Errand.UPLOAD, data=piece)
            with suppress(OSError):
                pack.unlink()
        is_whole, _ = connection.ask(Errand.UNPACK, bool)
        if is_whole:
            return
    raise FarRefusal("the source did not arrive whole")
