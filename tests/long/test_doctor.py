import pytest


def health(box, *flags, **options):
    return {check["subject"]: check["health"] for check in box.json("doctor", *flags, **options)["checks"]}


def test_a_machine_without_systemd_is_sampled_and_not_broken(box):
    done = box.guardrun("doctor")
    found = health(box)

    assert done.code == 0
    assert "Fix: " in done.out
    assert (found["memory limit"], found["lock"], found["systemd"]) == ("sampled", "enforced", "unavailable")


def test_a_missing_pidfd_is_reported_and_breaks_nothing(box):
    box.inject(bare_kernel=True)

    assert health(box)["pidfd"] == "unavailable"
    assert box.guardrun("doctor").code == 0


@pytest.mark.parametrize(
    ("subject", "variables"),
    [
        ("settings", {"GUARDRUN_TIMEOUT": "soon"}),
        ("state", {"GUARDRUN_STATE_DIR": "/proc/nowhere"}),
        ("lock", {"GUARDRUN_LOCK_FILE": "/proc/nowhere/lock"}),
        ("disk floor", {"GUARDRUN_DISK_FLOOR": "900TiB"}),
        ("memory floor", {"GUARDRUN_MEMORY_FLOOR": "900TiB"}),
        ("memory limit", {"GUARDRUN_CGROUP": "require"}),
        pytest.param("Java", {"_JAVA_OPTIONS": "-XX:+NoSuchFlag"}, marks=pytest.mark.needs("java")),
        pytest.param("Java", {"_JAVA_OPTIONS": "-Xmx3g"}, marks=pytest.mark.needs("java")),
    ],
)
def test_what_would_break_a_run_exits_1(box, subject, variables):
    done = box.guardrun("doctor", env=variables)

    assert done.code == 1
    assert done.out.endswith(f"This would break a run: {subject}.\n")
