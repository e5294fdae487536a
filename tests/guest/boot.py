"""Runs this folder's tests in an emulated Debian machine that has systemd and cgroup v2.

Arguments go to pytest. The first call builds the machine's image, which needs root on Debian for amd64 with
qemu-system-x86, mmdebstrap and e2fsprogs. The machine has no network, and needs no KVM.
"""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

PROJECT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "guardrun/guest")
PACKAGES = "systemd,systemd-sysv,dbus-user-session,libpam-systemd,python3,procps,passwd,mount"
BUILD_SECONDS, TEST_SECONDS = 1200, 1500
SANDBOXING = "Protect|Private|Restrict|SystemCall|ReadWrite|Memory|Lock|IP|Device"
SLOW_DIRECTIVE = rf"(?m)^({SANDBOXING}|Watchdog|.*modprobe@).*"

# The second disk holds the project, and the third is swap: a limit must hold although swap is on.
FILES = {
    "etc/hostname": "guest\n",
    "etc/hosts": "127.0.0.1 localhost guest\n",
    "var/lib/systemd/linger/tester": "",
    "etc/systemd/system/tests.service": """\
[Unit]
Requires=user@1000.service systemd-logind.service systemd-user-sessions.service
After=user@1000.service systemd-logind.service systemd-user-sessions.service
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate

[Service]
Type=oneshot
OOMPolicy=continue
StandardOutput=file:/dev/ttyS1
ExecStartPre=/bin/mount /dev/nvme0n2 /project
ExecStartPre=/bin/chown -R tester /project
ExecStartPre=/sbin/swapon /dev/nvme0n3
ExecStart=/sbin/runuser --login tester /project/start
ExecStopPost=/bin/sh -c 'echo $$EXIT_STATUS >/project/status; sync'
""",
}


def call(*command, **options):
    environment = os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
    options = {"timeout": BUILD_SECONDS, "check": True, "stdin": subprocess.DEVNULL} | options
    return subprocess.run(list(map(str, command)), env=environment, **options)


def output_of(*command, **options):
    return call(*command, capture_output=True, text=True, **options).stdout


def build_image(image, scratch):
    if os.geteuid():
        sys.exit("Building the guest's image needs root, once. Run `sudo make test-systemd`.")
    print("Building the guest's image, which takes a few minutes.", flush=True)
    root, sources = scratch / "root", scratch / "sources.list"
    query = ("--format", "deb $(REPO_URI) $(RELEASE) main", "Origin: Debian", "Identifier: Packages")
    sources.write_text("\n".join(sorted(set(output_of("apt-get", "indextargets", *query).splitlines()))))
    release = re.search(r"^VERSION_CODENAME=(\w+)", Path("/etc/os-release").read_text(), re.MULTILINE)[1]
    call("mmdebstrap", "--quiet", "--variant=essential", f"--include={PACKAGES}", release, root, sources)
    call("chroot", root, "useradd", "--create-home", "--uid=1000", "--shell=/bin/bash", "tester")
    (root / "project").mkdir()
    _trim_boot(root)
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    python = (root / "usr/bin/python3").readlink().name
    (root / "usr/local/lib" / python / "dist-packages/project.pth").write_text("/project/site-packages\n")

    # Debian's cloud kernel has NVMe and ext4 built in, so it boots without an initrd.
    depends = output_of("apt-cache", "depends", "linux-image-cloud-amd64")
    kernel = re.search(r"Depends: (linux-image\S+)", depends)[1]
    call("apt-get", "-qq", "-oAPT::Sandbox::User=root", "download", kernel, cwd=scratch)
    call("dpkg-deb", "--extract", next(scratch.glob("*.deb")), scratch / "kernel")

    draft = scratch / "image"
    draft.mkdir()
    next(scratch.glob("kernel/boot/vmlinuz-*")).rename(draft / "kernel")
    (draft / "python").write_text(python.removeprefix("python"))
    call("mke2fs", "-q", "-t", "ext4", "-d", root, draft / "root", "1G", stdout=subprocess.DEVNULL)
    draft.rename(image)


def _trim_boot(root):
    """Under emulation each process costs a good part of a second, and a sandboxed service many seconds."""
    units = root / "lib/systemd/system"
    for folder in (root / "lib/systemd/system-generators", *root.glob("etc/systemd/system/*.wants")):
        shutil.rmtree(folder)
    for link in (units / "sysinit.target.wants").iterdir():
        if "journal" not in link.name and link.name != "systemd-tmpfiles-setup.service":
            link.unlink()
    for unit in (units / "systemd-journald.service", units / "systemd-logind.service"):
        unit.write_text(re.sub(SLOW_DIRECTIVE, "", unit.read_text()))


def stage_project(folder, python, pytest_arguments):
    """guardrun goes in as a wheel, the way that users install it."""
    pip = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
    call(*pip, "wheel", "--no-deps", "--wheel-dir", folder, PROJECT)
    target = ("--target", folder / "site-packages", "--python-version", python, "--only-binary=:all:")
    call(*pip, "install", "--root-user-action=ignore", *target, next(folder.glob("*.whl")), "pytest")
    shutil.copytree(
        PROJECT / "tests", folder / "tests", ignore=shutil.ignore_patterns("__pycache__", "states")
    )
    shutil.copytree(PROJECT / "systemd", folder / "systemd")
    shutil.copy(PROJECT / "pyproject.toml", folder)
    pytest = shlex.join(["python3", "-m", "pytest", "-v", "--color=no", "tests/guest", *pytest_arguments])
    (folder / "start").write_text(f"cd /project && {pytest} 2>&1 | cat; exit ${{PIPESTATUS[0]}}\n")


def boot(image, scratch):
    project, swap, console = scratch / "project.img", scratch / "swap.img", scratch / "console"
    call("mke2fs", "-q", "-t", "ext4", "-d", scratch / "project", project, "1G", stdout=subprocess.DEVNULL)
    swap.touch(0o600)
    os.truncate(swap, 512 << 20)
    call("mkswap", "-q", swap)

    machine = ["-accel", "tcg", "-smp", "2", "-m", "1536", "-nodefaults", "-display", "none", "-nic", "none"]
    machine += ["-device", "nvme,serial=disks", "-serial", f"file:{console}", "-serial", "stdio"]
    for number, disk in enumerate((f"{image / 'root'},snapshot=on", project, swap), 1):
        machine += ["-drive", f"id=disk{number},if=none,format=raw,cache=unsafe,file={disk}"]
        machine += ["-device", f"nvme-ns,nsid={number},drive=disk{number}"]
    kernel_line = "root=/dev/nvme0n1 rw rootwait console=ttyS0 quiet panic=-1 systemd.unit=tests.service"
    kernel_line += " mitigations=off no_timer_check cryptomgr.notests"
    machine += ["-no-reboot", "-kernel", image / "kernel", "-append", kernel_line]
    call("qemu-system-x86_64", *machine, timeout=TEST_SECONDS)

    status = output_of("debugfs", "-R", "cat status", project).strip()
    if not status.isdigit():
        sys.exit(f"The guest did not run the tests. Its console said:\n{console.read_text(errors='replace')}")
    return int(status)


def main():
    CACHE.mkdir(parents=True, exist_ok=True)
    image = CACHE / hashlib.sha256(repr((PACKAGES, FILES)).encode()).hexdigest()[:12]
    if not image.exists():
        with TemporaryDirectory(dir=CACHE) as scratch:
            build_image(image, Path(scratch))
    with TemporaryDirectory(dir=CACHE) as scratch:
        stage_project(Path(scratch, "project"), (image / "python").read_text(), sys.argv[1:])
        return boot(image, Path(scratch))


if __name__ == "__main__":
    sys.exit(main())
