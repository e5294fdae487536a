"""writer.py FILE MIB PROGRESS: writes at full speed until a signal ends it.

PROGRESS always holds the seconds and the bytes by which it has passed MIB.
"""

import os
import struct
import sys
import time

block, crossed_at = bytes(1 << 20), 0.0
file, progress = (os.open(name, os.O_WRONLY | os.O_CREAT) for name in (sys.argv[1], sys.argv[3]))
for excess in range(1 - int(sys.argv[2]), 4096):
    os.write(file, block)
    if excess >= 0:
        crossed_at = crossed_at or time.monotonic()
        os.pwrite(progress, struct.pack("dq", time.monotonic() - crossed_at, excess << 20), 0)
