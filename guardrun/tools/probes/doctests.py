"""Hears the tests of `rustdoc --test`. Their names have spaces, so it takes all of a crate's or none."""

import os
from collections.abc import Sequence
from itertools import chain, pairwise, repeat

from .cargo_config import own_runner
from .libtest import LibtestOutput, colour_options, is_quiet, is_unheard, listed
from .programs import Program
from .telling import Teller


class DoctestOutput(LibtestOutput):
    fixture = None

    def _is_expected(self, test: str) -> bool:
        return "(line " in test and self._teller.wants(self.id_of(test))


def command_for(given: Sequence[str], environment: dict[str, str]) -> list[str]:
    beside_cargo = os.path.join(os.path.dirname(environment.get("CARGO", "/")), "rustdoc")
    rustdoc = beside_cargo if os.path.exists(beside_cargo) else "rustdoc"
    return [rustdoc, *_without_the_probes_runner([*given[1:]], environment)]


def _without_the_probes_runner(arguments: list[str], environment: dict[str, str]) -> list[str]:
    """It would start for each doctest, and hear nothing. The project's own takes its place, if it has one."""
    for at in range(len(arguments)):
        match arguments[at : at + 6]:
            case ["--test-runtool", _, "--test-runtool-arg", "libtest", "--test-runtool-arg", target]:
                options = chain(["--test-runtool"], repeat("--test-runtool-arg"))
                own = zip(options, own_runner(target, environment), strict=False)
                return [*arguments[:at], *chain.from_iterable(own), *arguments[at + 6 :]]
    return arguments


def is_a_test(program: Program) -> bool:
    return "--test" in program.arguments


def hear(program: Program, teller: Teller) -> int | None:
    arguments = program.arguments
    pairs = [*pairwise(arguments)]
    for_libtest = [word for option, value in pairs if option == "--test-args" for word in value.split()]
    if is_unheard(for_libtest):
        return None
    teller.tell("runner", "cargo", more=True)
    group = f"{dict(pairs).get('--crate-name')} doctests"
    output = DoctestOutput(teller, group, group)
    listing = [*arguments, "--test-args", "--list"]
    if teller.is_selecting or is_quiet(for_libtest):
        tests = listed(program.output_with(listing))
        wanted = output.plan(tests or ())
        if teller.is_selecting and tests is not None and not wanted:
            return 0
        if wanted and is_quiet(for_libtest):
            output.expect_quiet(wanted, program.output_with([*listing, "--test-args", "--ignored"]))
    colours = [word for option in colour_options(for_libtest) for word in ("--test-args", option)]
    status = program.run([*arguments, *colours], output.read)
    output.end(status)
    return status
