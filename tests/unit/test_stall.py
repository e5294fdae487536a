"""What counts as work for the watchdog."""

import pytest

from guardrun.guards.progress import Progress, advance, check_stall


@pytest.mark.parametrize(("share", "is_stalled"), [(0, True), (0.025, True), (0.1, False)])
def test_the_polling_of_an_idle_gradle_is_no_work(share, is_stalled):
    progress = Progress(at=0, cpu=0)
    for now in range(1, 901):
        progress = advance(progress, now, cpu=share * now, output_at=0, stall=900)

    assert bool(check_stall(progress, 900, stall=900)) is is_stalled
