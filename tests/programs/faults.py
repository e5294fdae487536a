"""Installed as sitecustomize, this makes a real guardrun process meet the faults in faults.json."""

import errno
import fcntl
import json
import os
import signal
import sys
import time

CHANGES = {"os.rename", "os.remove", "os.mkdir", "os.link", "os.symlink", "os.fork", "os.posix_spawn"}


def before(name, hook):
    """Have `hook` see the arguments of each call to a function of os."""
    real = getattr(os, name)

    def wrapper(*arguments, **options):
        hook(*arguments)
        return real(*arguments, **options)

    setattr(os, name, wrapper)


def bare_kernel(_):
    def no_pidfd(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    def no_children_file(path, *_):
        if isinstance(path, str) and path.startswith("/proc/") and path.endswith("/children"):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)

    os.pidfd_open = no_pidfd
    before("open", no_children_file)
    before("stat", no_children_file)


def log_opens(log):
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def note(event, details):
        if event in ("open", "os.listdir", "os.scandir"):
            os.write(descriptor, os.fsencode(f"{details[0]}\n"))

    sys.addaudithook(note)


def hang_statvfs_once_there_is(trigger):
    before("statvfs", lambda _: time.sleep(50 * os.path.exists(trigger)))


def hang_listing(folder):
    def hang(path=""):
        if os.path.realpath(f"/proc/self/fd/{path}" if isinstance(path, int) else path) == folder:
            os.mkdir(f"{folder}/asked")
            time.sleep(50)

    before("scandir", hang)


def no_descriptors_while_alive(pid_file):
    """As when a job has filled the system's table of open files, which empties when the job has gone."""
    pids = os.open(pid_file, os.O_RDONLY | os.O_CREAT)

    def refuse(*_):
        try:
            os.kill(int(os.pread(pids, 20, 0)), 0)
        except (ValueError, ProcessLookupError):
            return
        raise OSError(errno.ENFILE, os.strerror(errno.ENFILE))

    sys.addaudithook(lambda event, _: event in ("open", "os.listdir", "os.scandir") and refuse())
    for name in ("pipe", "pipe2", "eventfd", "pidfd_open", "memfd_create"):
        if hasattr(os, name):
            before(name, refuse)


def no_imports_once_there_is(trigger):
    """As when the installation has been removed. Each module that was wanted is added to the trigger.

    If that happens half way through the import of a library, the library is what was wanted.
    """

    def outermost_import(name):
        frame = sys._getframe()
        while frame := frame.f_back:
            if frame.f_code.co_name == "_find_and_load":
                name = frame.f_locals["name"]
        return name

    class Finder:
        @staticmethod
        def find_spec(name, *_):
            if os.path.exists(trigger):
                with open(trigger, "a") as file:
                    print(outermost_import(name), file=file)
                raise ModuleNotFoundError(name)

    sys.meta_path.insert(0, Finder)


def ceph(_):
    def statvfs(path, real=os.statvfs):
        fields = list(real(path))
        fields[5:8] = 12345, -1, -1  # files, free and available
        return os.statvfs_result(fields)

    os.statvfs = statvfs


def nfs(_):
    def flock(descriptor, operation, real=fcntl.flock):
        if operation & fcntl.LOCK_EX and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, os.strerror(errno.EBADF))
        return real(descriptor, operation)

    fcntl.flock = flock


def crash(plan):
    """Die just before the n-th change that one command, and the supervisor that it forks, make."""
    if not plan or plan["command"] not in sys.orig_argv:
        return
    first, steps = os.getpid(), os.open(plan["steps"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    watchers = [first]

    def step(*_):
        if first not in (os.getpid(), os.getppid()):
            return
        os.write(steps, b".")
        if os.lseek(steps, 0, os.SEEK_CUR) == plan["step"]:
            others = [pid for pid in watchers if plan["both"] and pid != os.getpid()]
            for pid in (*others, os.getpid()):
                os.kill(pid, signal.SIGKILL)

    def audit(event, details):
        is_write = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        if (is_write or event in CHANGES) and "__pycache__" not in str(details[:1]):
            step()

    def fork(real=os.fork):
        if (pid := real()) and os.getpid() == first:
            watchers.append(pid)
        return pid

    sys.addaudithook(audit)
    os.fork = fork
    before("pwrite", step)


if __name__ == "sitecustomize":
    with open(os.path.join(os.path.dirname(__file__), "faults.json")) as file:
        for fault, detail in json.load(file).items():
            globals()[fault](detail)
