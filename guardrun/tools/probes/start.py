"""Stands between cargo or Go and a test program: `start TOOL PROGRAM ARGUMENT…`.

No shell may come in between, since one would drop or add variables.
"""

import os
import sys

sys.path.insert(0, os.path.join(os.path.dirname(__file__), "guardrun-python"))
is_rustdoc = os.path.basename(__file__) == "rustdoc"  # that variable takes no arguments
words = ["doctests", "rustdoc", *sys.argv[1:]] if is_rustdoc else sys.argv[1:]
__import__("guardrun_probe.programs").programs.main(*words)
