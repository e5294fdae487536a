"""The code that runs inside a job's test tools. `tools.probing` copies it out, as `guardrun_probe`.

It uses only the standard library, and what pytest loads must run on Python 3.8. cargo and Go start it anew
for each test program, so there it does without pathlib, subprocess and typing, which would double that time.
"""
