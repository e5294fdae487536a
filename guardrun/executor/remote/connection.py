"""One connection to the far side: an `ssh`, or a process of this machine where Slurm's clients are here."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from guardrun import codec
from guardrun.config.settings import Settings
from guardrun.errors import explain
from guardrun.executor.remote.messages import GREETING, VERSION, Errand
from guardrun.executor.remote.target import Target, address_of, far_command
from guardrun.executor.remote.wire import Disconnected, Message, Wire
from guardrun.host.deadline import Deadline
from guardrun.host.installation import import_path
from guardrun.host.piped import Piped
from guardrun.model import Exit
from guardrun.words import shortened

T = TypeVar("T")
LONGEST_SILENCE = 30  # the far side writes once a second while it works
SHORTEST_SILENCE = 5
LONGEST_STEP = 1800
SSH_FAILED = 255


class FarRefusal(Exception):
    """The far side has answered that a step cannot be done. The text says why."""


class Unreachable(Disconnected):
    """The far side has not greeted, so it has not heard of any step either."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.remedy = remedy

    @property
    def is_busy(self) -> bool:
        """sshd hangs up on some when many log in at once, as the jobs of a batch do."""
        return "kex_exchange_identification" in str(self) or "Connection closed by" in str(self)


class Connection:
    """Call `open` first and `close` last. `on_tick` may raise, to end any wait."""

    def __init__(
        self, settings: Settings, environment: Mapping[str, str], on_tick: Callable[[], None]
    ) -> None:
        self._settings, self._on_tick = settings, on_tick
        self._step = Deadline(LONGEST_STEP, waiting_for="the far side")
        command = far_command(settings)
        if Target.parse(settings.on).destination is None:
            environment = {**environment, **import_path()}
        try:
            self._process = Piped(command, environment)
        except OSError as error:
            raise Unreachable(explain(error), "Install an ssh client, or check ssh_command") from None
        self._wire = Wire(self._process.output, self._process.input, LONGEST_SILENCE, self._tick)

    def open(self, key: str) -> None:
        try:
            self._wire.skip_to(GREETING)
        except Disconnected as problem:
            raise self._why_unreachable(problem) from None
        patience = self._settings.reconnect_timeout / 2
        self._wire.longest_silence = max(SHORTEST_SILENCE, min(LONGEST_SILENCE, patience))
        self.tell(Errand.OPEN, address_of(self._settings, key))

    def tell(self, step: Errand, body: object = None, data: bytes = b"") -> Message:
        self._step = Deadline(LONGEST_STEP, waiting_for=f"the step {step}")
        try:
            self._wire.send(step, body, data)
            answer = self._wire.receive()
        except Disconnected as problem:
            raise Disconnected(self._last_words() or str(problem)) from None
        if answer.kind != step:
            raise FarRefusal(shortened(str(answer.body), 600).rstrip("."))
        return answer

    def ask(self, step: Errand, kind: type[T], body: object = None) -> tuple[T, bytes]:
        answer = self.tell(step, body)
        try:
            return codec.decode(kind, answer.body), answer.data
        except ValueError as error:
            raise Disconnected(f"its answer to {step} is damaged: {shortened(str(error), 200)}") from None

    def close(self) -> None:
        self._process.close()

    def _tick(self) -> None:
        self._on_tick()
        if not self._step.left:
            raise Disconnected(str(self._step.overdue()))

    def _last_words(self) -> str:
        self._process.wait(0.2)
        return shortened(" ".join(self._process.last_errors()[-3:]), 400).rstrip(".")

    def _why_unreachable(self, problem: Disconnected) -> Unreachable:
        status, said = self._process.wait(1), self._last_words()
        destination = Target.parse(self._settings.on).destination
        if status in (Exit.NOT_FOUND, Exit.NOT_EXECUTABLE):
            remedy = "Install guardrun there, or give its whole path in remote_command"
        elif status in (SSH_FAILED, None) and destination:
            remedy = f"See that `ssh {destination} true` works without a prompt"
        else:
            remedy = (
                f"See that remote_command starts a guardrun that speaks version {VERSION}, as this one does"
            )
        return Unreachable(said or (f"it exited with {status}" if status else str(problem)), remedy)
