"""Stands in for ssh: starts the real far side here, and spoils what passes in the way that it is told.

meddler.py FAULT ONCE_FILE [ssh's options] HOST COMMAND
"""

import json
import subprocess
import sys
from pathlib import Path

fault, once, command = sys.argv[1], Path(sys.argv[2]), sys.argv[-1]
far = subprocess.Popen(command, shell=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
near_in, near_out = sys.stdin.buffer, sys.stdout.buffer


def receive(stream):
    while (line := stream.readline()) == b"\n":
        pass
    if not line:
        sys.exit()
    step, body, size = json.loads(line)
    return step, body, stream.read(size)


def send(stream, step, body, data):
    stream.write(json.dumps([step, body, len(data)]).encode() + b"\n" + data)
    stream.flush()


def renamed(tar, old, new):
    start = tar.index(old)
    header = new + tar[start + len(new) : start + 148] + b" " * 8 + tar[start + 156 : start + 512]
    return tar[:start] + header[:148] + b"%06o\0 " % sum(header) + header[156:] + tar[start + 512 :]


def spoiled(step, body, data):
    match fault, step:
        case "other-tree", "collect":
            body["record"]["source"]["tree"] = "0" * 40
        case "other-run", "collect":
            body["record"]["key"] = "another"
        case "exit-0-without-a-pass", "collect":
            body["record"]["verdict"] = "none"
        case "no-record", "collect":
            body["record"] = None
        case "huge", "collect":
            body["size"] = 1 << 50
        case "flipped-byte", "download":
            data = data.replace(b"<testcase", b"<testcasf")
        case "outside-the-run", "download":
            data = renamed(data, b"files/round-1/", b"files/../../a/")
        case "the-record-itself", "download":
            data = renamed(data, b"results/round-1.json", b"run.json" + bytes(12))
    return step, body, data


near_out.write(far.stdout.readline())
near_out.flush()
while True:
    message = receive(near_in)
    if fault == "late-start" and message[0] == "start":
        once.with_suffix(".draft").write_text(json.dumps([*message[:2], 0]))
        once.with_suffix(".draft").replace(once)
        continue  # the test delivers it
    send(far.stdin, *message)
    answer = receive(far.stdout)
    if fault == "lose-each-answer-once" and not (lost := once.with_suffix(f".{message[0]}")).exists():
        lost.touch()
        sys.exit(255)
    send(near_out, *spoiled(*answer))
