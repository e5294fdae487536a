"""Every Python of a job loads this as it starts, whichever version it is."""

import os
import sys

_folder = os.path.dirname(__file__)
if sys.version_info >= (3, 8):  # noqa: UP036
    import importlib.machinery as _machinery

    _rename = __import__("_imp")._fix_co_filename

    class _Loader(_machinery.SourceFileLoader):
        """Coverage passes over code whose file has a name in angle brackets."""

        def get_code(self, name):  # type: ignore[no-untyped-def]
            code = _machinery.SourceFileLoader.get_code(self, name)
            _rename(code, "<" + name + ">")
            return code

    _rename(_Loader.get_code.__code__, "<guardrun_probe>")
    _package = os.path.join(_folder, "guardrun_probe")
    sys.path_importer_cache[_package] = _machinery.FileFinder(_package, (_Loader, [".py"]))
    __import__("guardrun_probe.attaching").attaching.attach(_folder)

    # This has taken the place of the installation's own, which must still run.
    _own = _machinery.PathFinder.find_spec("sitecustomize", sys.path)
    if _own and _own.loader:
        sys.modules[__name__] = __import__("importlib.util").util.module_from_spec(_own)
        _own.loader.exec_module(sys.modules[__name__])
