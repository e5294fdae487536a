"""hog.py MIB [FORKS [MIB_A_SECOND]]: touches that much memory, forks, says so, and waits to be stopped."""

import os
import sys
import time

size, forks, rate = [*map(int, sys.argv[1:]), 0, 0][:3]
began, blocks = time.monotonic(), []
for taken in range(size):
    blocks.append(b"x" * (1 << 20))
    time.sleep(max(0, began + taken / rate - time.monotonic()) if rate else 0)
if all(os.fork() for _ in range(forks)):
    print("full", flush=True)
time.sleep(50)
