"""Answers the steps that one connection asks for. Nothing depends on this process's staying alive."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from guardrun import codec
from guardrun.errors import Refusal, explain
from guardrun.executor.remote.messages import (
    GREETING,
    PIECE_BYTES,
    Address,
    Errand,
    FarProgress,
    FarResult,
    History,
    Order,
)
from guardrun.executor.remote.wire import Disconnected, Message, Wire
from guardrun.far.engine import Engine, Standing
from guardrun.far.receiving import Delivery
from guardrun.far.reporting import progress_of, result_of
from guardrun.host.deadline import Call, Deadline, Overdue
from guardrun.host.spawn import wait_readable
from guardrun.results.table_files import mask_failures
from guardrun.store import bundle
from guardrun.store.accepting import storing

IDLE_SECONDS = 900  # then the near side is taken for gone; if it is not, it connects again
LOOK_SECONDS = 0.5  # the longest that a look waits for news, and so the longest that a cancel waits for it
STEP_SECONDS = 1800
Answer = tuple[object, bytes]


def serve(environment: Mapping[str, str]) -> None:
    wire, session = Wire(0, 1, IDLE_SECONDS), _Session(environment)
    with suppress(Disconnected):
        wire.send_line(GREETING)
        while True:
            message = wire.receive()
            try:
                wire.send(message.kind, *_with_signs_of_life(wire, session, message))
            except (Refusal, OSError, Overdue, ValueError) as error:
                wire.send("refusal", explain(error))


def _with_signs_of_life(wire: Wire, session: "_Session", message: Message) -> Answer:
    """A step that has begun is finished, even if nobody is left to hear of it."""
    deadline = Deadline(STEP_SECONDS, waiting_for=f"the step {message.kind}")
    with Call(partial(session.answer, message)) as call:
        while not call.ended.wait(1):
            if not deadline.left:
                raise Disconnected
            with suppress(Disconnected):
                wire.send_line()
        return call.result()


class _Session:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._address: Address | None = None
        self._opened: Engine | None = None
        self._delivery: Delivery | None = None
        self._standing = Standing()
        self._told: FarProgress | None = None
        self._bundle: bundle.Outgoing | None = None

    def answer(self, message: Message) -> Answer:
        body = message.body
        match Errand(message.kind):
            case Errand.OPEN:
                self._address = codec.decode(Address, body)
            case Errand.OFFER:
                self._engine.prepare()
                self._delivery = Delivery(self._engine.store, codec.decode(History, body), self._environment)
                return self._delivery.holdings(), b""
            case Errand.UPLOAD if self._delivery:
                self._delivery.add(message.data)
            case Errand.UNPACK if self._delivery:
                return self._delivery.unpack(), b""
            case Errand.START if self._delivery:
                with self._delivery:
                    self._engine.start(codec.decode(Order, body))
            case Errand.LOOK:
                return self._look(codec.decode(int, body))
            case Errand.CANCEL:
                self._engine.cancel()
            case Errand.COLLECT:
                return self._collect(), b""
            case Errand.DOWNLOAD if self._bundle:
                return None, self._bundle.next_piece(PIECE_BYTES)
            case Errand.RELEASE:
                self._engine.release()
            case Errand.CHECK if self._address:
                from guardrun.far.checks import examine

                return examine(self._address, self._environment), b""
            case step:
                raise Refusal(f"The step {step} came too early.")
        return None, b""

    @property
    def _engine(self) -> Engine:
        if self._opened is None:
            if self._address is None:
                raise Refusal("No run has been named.")
            engine = _engine_for(self._address, self._environment)
            with storing(engine.store):
                self._opened = engine
        return self._opened

    def _look(self, cursor: int) -> Answer:
        """Waits a moment for news, so that output comes at once and a quiet job costs little."""
        deadline = Deadline(LOOK_SECONDS, waiting_for="news")
        while True:
            if not self._standing.is_over:
                self._standing = self._engine.look()
            progress, output = progress_of(self._standing, cursor)
            gist = progress._replace(
                offset=0, readings=None, seconds_since_start=progress.seconds_since_start and 1
            )
            if output or progress.is_over or gist != self._told or not deadline.left:
                self._told = gist
                return progress, output
            if wait_readable([0], self._pause(progress)):  # the connection has been closed
                return progress, output

    def _pause(self, progress: FarProgress) -> float:
        """Short at first, for the sake of short jobs."""
        is_young = not progress.waiting_for and (progress.seconds_since_start or 0) < 2
        return self._engine.look_seconds * (1 if is_young else 4)

    def _collect(self) -> FarResult:
        deadline = Deadline(STEP_SECONDS, waiting_for="the run to end")
        while not self._standing.is_over:  # a new connection has yet to find that out
            self._standing = self._engine.look()
            if not deadline.left or wait_readable([0], 0 if self._standing.is_over else 0.1):
                raise deadline.overdue()
        result = result_of(self._standing)
        if self._standing.run and result.record:
            mask_failures(self._standing.run)
            self._bundle = bundle.Outgoing(self._standing.run)
            return result._replace(size=self._bundle.size)
        return result


def _engine_for(address: Address, environment: Mapping[str, str]) -> Engine:
    if address.partition:
        from guardrun.far.cluster import Cluster

        return Cluster(address, environment)
    from guardrun.far.builder import Builder

    return Builder(address, environment)
