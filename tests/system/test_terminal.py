"""On a terminal, the job gets a terminal. An interactive bash stands in for the user's shell."""

import os
import select
import termios

import pytest
from box import PRELUDE, ending, process_state, wait_for


class Shell:
    def __init__(self, box):
        self.master, slave = os.openpty()
        termios.tcsetwinsize(slave, (24, 80))
        self.seen = ""
        command = ("setsid", "--ctty", "bash", "--norc", "--noediting", "-i")
        box.spawn(*command, stdin=slave, stdout=slave, stderr=slave, env={"PS1": "ready> ", "TERM": "xterm"})
        os.close(slave)
        self._box = box
        self.expect("ready> ")

    def type(self, keys):
        os.write(self.master, keys.encode())

    def run(self, script, flags=""):
        self._box.write("job", PRELUDE + script)
        self.type(f"guardrun run {flags} bash job\n")

    def expect(self, text):
        """Everything up to the text, which is then forgotten."""

        def has_come():
            while select.select([self.master], [], [], 0)[0]:
                self.seen += os.read(self.master, 65536).decode(errors="replace")
            return text in self.seen

        wait_for(has_come)
        before, _, self.seen = self.seen.partition(text)
        return before


@pytest.fixture
def shell(box):
    shell = Shell(box)
    yield shell
    os.close(shell.master)


def test_the_job_sees_a_terminal_and_follows_its_size(box, shell):
    shell.run("test -t 0 -a -t 1 -a -t 2 && stty size; trap 'stty size; exit' WINCH; sleep 50 & hold & wait")
    shell.expect("24 80")
    box.holding()
    termios.tcsetwinsize(shell.master, (40, 132))

    shell.expect("40 132")
    shell.expect("verdict=pass")
    assert box.guardrun("logs").out == "24 80\n40 132\n"


@pytest.mark.parametrize(("variable", "mark"), [("", "\x1b[1;31m"), ("NO_COLOR=1", " ")])
def test_the_verdict_is_coloured_unless_that_is_turned_off(shell, variable, mark):
    shell.type(f"{variable} guardrun run false\n")

    assert shell.expect("verdict=fail outcome=completed exit=1").endswith(mark)


def test_a_long_message_is_wrapped_between_words(box, shell):
    sentence = box.refusal("pytest", "tests/test_cart.py")
    shell.type("NO_COLOR=1 guardrun pytest tests/test_cart.py\n")
    shell.expect("test_cart.py")
    lines = shell.expect("ready> ").strip().splitlines()

    assert " ".join(lines).split() == sentence.split()
    assert len(lines) > 1 and max(map(len, lines)) <= 80


def test_a_password_prompt_is_answered_without_an_echo(box, shell):
    modes = termios.tcgetattr(shell.master)
    shell.run("read -s -p 'Password: ' word </dev/tty; echo ${#word} letters")
    shell.expect("Password: ")
    wait_for(lambda: not termios.tcgetattr(shell.master)[3] & termios.ECHO)
    shell.type("secret\r")

    assert "secret" not in shell.expect("6 letters")
    shell.expect("ready> ")
    assert termios.tcgetattr(shell.master) == modes


def test_ctrl_c_sends_int_and_a_second_one_skips_the_grace(box, shell):
    shell.run("trap 'echo not now' INT; for _ in 1 2 3; do hold; done", "--grace 10m")
    box.holding()
    shell.type("\x03")
    shell.expect("not now")
    shell.type("\x03")

    shell.expect("ready> ")
    assert ending(box.records()[0]) == "interrupted cancelled none 130"


def test_ctrl_c_leaves_a_shell_loop(box, shell):
    box.write("job", PRELUDE + "hold")
    shell.type("for n in 1 2; do guardrun run bash job; done\n")
    box.holding()
    shell.type("\x03")

    shell.expect("ready> ")
    assert len(box.records()) == 1


def test_ctrl_z_stops_the_job_and_fg_continues_it(box, shell):
    shell.run("hold; echo went on")
    job = box.holding()["pids"]["job"]
    shell.type("\x1a")
    shell.expect("Stopped")
    wait_for(lambda: process_state(job) == "T")
    box.release()
    shell.type("fg\n")

    shell.expect("went on")
    shell.expect("verdict=pass")


def test_a_suspended_job_still_times_out_and_frees_the_lock(box, shell):
    shell.run("hold", "--timeout 3s")
    run_id = box.holding()["id"]
    shell.type("\x1a")

    assert ending(box.finished(run_id)) == "interrupted timeout none 124"
    wait_for(lambda: not box.is_locked())


def test_a_waiting_run_keeps_one_live_line(box, shell):
    box.start("hold")
    box.holding()
    shell.run("true")
    shell.expect("waits up to 3h for the heavy lock")
    shell.expect("\r\x1b[Kguardrun: ")

    assert "\n" not in shell.expect("\r\x1b[Kguardrun: ")
    box.release()
    shell.expect("verdict=pass")


@pytest.mark.parametrize("no_colour", ["", "1"])
def test_the_live_view_shows_names_as_text(box, shell, no_colour):
    box.start("echo $'\\e[31mcompiling'; hold", "--name", "[red]suite[/red]")
    box.holding()
    box.start("true", "--name", "next")
    box.waiting("heavy lock")
    shell.type(f"NO_COLOR={no_colour} guardrun status --watch\n")
    screen = shell.expect("waits for the heavy lock")
    shell.type("\x03")

    assert "[red]suite[/red]" in screen
    assert "| compiling" in screen
    assert "\x1b[31m" not in screen
    assert ("\x1b[32m" in screen) == (not no_colour)
    shell.expect("ready> ")
