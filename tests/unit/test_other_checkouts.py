"""Which of a job's processes count as having got to another checkout."""

from subprocess import PIPE, Popen

import pytest
from shelf import request_for

from guardrun.checkout.other_checkouts import OtherCheckouts
from guardrun.host.identity import read_process


@pytest.mark.parametrize("is_its_own", [True, False], ids=["the job's process", "its PID's next owner"])
def test_only_the_jobs_own_process_can_enter_the_checkout(tmp_path, is_its_own):
    others = OtherCheckouts(request_for(cwd=tmp_path, checkout=tmp_path), tmp_path / "workspace", {})
    with Popen(["cat"], stdin=PIPE, cwd=tmp_path) as child:
        now = read_process(child.pid)
        sampled = now if is_its_own else now._replace(start_ticks=now.start_ticks - 1)

        reached = [event["test"] for event in others.events([sampled])]

    assert reached == ([str(tmp_path)] if is_its_own else [])
