"""The code that runs inside a job's test tools. `tools.probing` copies it out, as `guardrun_probe`.

It uses only the standard library, and what pytest loads must run on Python 3.8.
"""
