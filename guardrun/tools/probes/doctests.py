"""Hears the tests of `rustdoc --test`. Their names have spaces, so it takes all of a crate's or none."""

from itertools import pairwise

from .libtest import Output, colour_options, is_unheard, listed, without_filters
from .programs import Program
from .telling import Teller


class DoctestOutput(Output):
    fixture = None

    def _is_expected(self, test: str) -> bool:
        return "(line " in test and self._teller.wants(self.id_of(test))


def hear(program: Program, teller: Teller) -> int | None:
    arguments = program.arguments
    pairs = [*pairwise(arguments)]
    for_libtest = [word for option, value in pairs if option == "--test-args" for word in value.split()]
    if is_unheard(for_libtest):
        return None
    teller.tell("runner", "cargo", filtered=without_filters(for_libtest)[1])
    group = f"{dict(pairs).get('--crate-name')} doctests"
    output = DoctestOutput(teller, group, group)
    if teller.is_selecting:
        tests = listed(program.output_with([*arguments, "--test-args", "--list"]))
        if tests is not None and not output.plan(tests):
            return 0
    colours = [word for option in colour_options(for_libtest) for word in ("--test-args", option)]
    status = program.run([*arguments, *colours], output.read)
    output.end()
    return status
