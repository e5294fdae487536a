"""Stands between cargo or Go and a test program: `guardrun_probe TOOL PROGRAM ARGUMENT…`."""

import os
import sys
from importlib import import_module

sys.path[0] = os.path.dirname(sys.path[0])
import_module("guardrun_probe.programs").main(*sys.argv[1:])
