"""What pytest loads, whichever Python it runs on."""

import sys

if sys.version_info >= (3, 8):  # noqa: UP036
    from .pytest_plugin import pytest_configure as pytest_configure
