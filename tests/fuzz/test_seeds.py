"""The fuzzer is run only now and then, so this keeps its targets and seeds in working order."""

import io

import pytest
from targets import SEEDS, TARGETS

from guardrun.results.dialects.parsing import read_report


@pytest.mark.parametrize("seed", sorted(SEEDS.glob("*/*")), ids=lambda seed: seed.stem)
def test_a_seed_gets_through_its_target(seed):
    TARGETS[seed.parent.name](seed.read_bytes())

    if seed.suffix == ".xml":  # one that is refused would give the fuzzer nothing to start from
        report = read_report(io.BytesIO(seed.read_bytes()))
        assert report.results or report.summarised_failures
