"""Fuzzes the readers of reports, dumps, events or test programs' output. It needs `pip install atheris`.

    python tests/fuzz/fuzz.py reports -max_total_time=600

The options are libFuzzer's. The corpus grows in build/fuzz, where an input that breaks a parser is saved too.
"""

import sys
from pathlib import Path
from random import Random

import atheris

with atheris.instrument_imports(include=["guardrun.results", "guardrun.tools", "guardrun.views"]):
    from targets import SEEDS, TARGETS


def mutate(data, max_size, seed):
    """Most changes of single bytes only break the XML, so also move whole lines, and change inside quotes."""
    random = Random(seed)
    choice = random.randrange(3)
    if choice == 0:
        lines = data.split(b"\n")
        place = random.randrange(len(lines))
        lines[place : place + random.randrange(2)] = [random.choice(random.choice([lines, seed_lines]))]
        return b"\n".join(lines)[:max_size]
    if choice == 1 and b'"' in data:
        parts = data.split(b'"')
        place = random.randrange(1, len(parts), 2)
        parts[place] = atheris.Mutate(parts[place], len(parts[place]) + 16)
        return b'"'.join(parts)[:max_size]
    return atheris.Mutate(data, max_size)


if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
    sys.exit(__doc__)
program, name, *options = sys.argv
seed_lines = [line for path in sorted((SEEDS / name).iterdir()) for line in path.read_bytes().splitlines()]
corpus = Path(__file__).parents[2] / "build/fuzz" / name
corpus.mkdir(parents=True, exist_ok=True)
defaults = [f"-artifact_prefix={corpus}-", "-max_len=8192", "-print_final_stats=1"]
atheris.Setup(
    [program, *defaults, str(corpus), str(SEEDS / name), *options], TARGETS[name], custom_mutator=mutate
)
atheris.Fuzz()
