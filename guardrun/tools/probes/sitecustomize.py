"""Every Python of a job loads this as it starts, if the repository has other checkouts."""

import os
import sys

if sys.version_info >= (3, 8):  # noqa: UP036
    __import__("guardrun_probe.redirecting").redirecting.install()

    # This has taken the place of the installation's own, which must still run.
    _others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    _machinery = __import__("importlib.machinery").machinery
    if _own := _machinery.PathFinder.find_spec("sitecustomize", _others):
        sys.modules[__name__] = __import__("importlib.util").util.module_from_spec(_own)
        _own.loader.exec_module(sys.modules[__name__])
