"""`pgaslab run` on a terminal."""

import fcntl
import os
import re
import select
import termios
import time
from contextlib import suppress

import pytest


class Terminal:
    def __init__(self, shell, n, program):
        self.shell, self.received = shell, ""
        self.keyboard, device = os.openpty()
        termios.tcsetwinsize(device, (24, 120))
        self.process = shell.start(
            *("run", "-n", n, program if program.endswith(".c") else shell.write(program)),
            **dict.fromkeys(("stdin", "stdout", "stderr"), device),
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(device)

    def screen(self):
        """What a person would see now: the launcher only ever erases a whole line."""
        with suppress(OSError):
            while select.select([self.keyboard], [], [], 0)[0]:
                self.received += os.read(self.keyboard, 4096).decode()
        return "\n".join(line.rpartition("\r\x1b[K")[2] for line in self.received.split("\r\n"))

    def wait_for(self, pattern):
        self.shell.until(lambda: re.search(pattern, self.screen()))

    def type(self, keys):
        os.write(self.keyboard, keys.encode())


@pytest.fixture
def terminal(shell):
    opened = []
    yield lambda n, program: opened.append(Terminal(shell, n, program)) or opened[-1]
    for each in opened:
        os.close(each.keyboard)


@pytest.mark.slow
def test_a_long_run_shows_where_each_pe_is_until_ctrl_c(terminal):
    program = """
        flag = shmem.zeros(1, int)
        if me == 0: print("hello"); shmem.barrier_all()
        while flag[0] == 0: pass
    """
    session = terminal(2, program)
    session.wait_for(r"^hello\n\[\d+ s\] PE 0 .*barrier_all.*line 3; PE 1 .*line 4$")
    session.type("\x03")
    assert session.process.wait(60) == 130
    assert re.fullmatch(r"hello\nInterrupted.\n.*line 3\n.*line 4\n", session.screen())


def test_a_prompt_is_answered_at_the_keyboard(terminal):
    session = terminal(2, "me or print('hello,', input('name? '))")
    session.wait_for(r"name\? $")
    session.type("ada\n")
    assert session.process.wait(60) == 0
    assert session.screen() == "name? ada\nhello, ada\n"


def test_an_unfinished_line_shows_at_once_and_still_ends_whole(shell, terminal):
    program = """
        me or print("working...", end="", flush=True)
        while not os.path.exists("go"): time.sleep(0.01)
        me and print("other")
        shmem.barrier_all()
        me or print("done")
    """
    session = terminal(2, program)
    session.wait_for(r"^working\.\.\.$")
    (shell.folder / "go").touch()
    assert session.process.wait(60) == 0
    assert sorted(session.screen().split()) == ["other", "working...done"]


@pytest.mark.slow
@pytest.mark.linux
def test_a_c_programs_prompt_stays_in_front_of_the_answer(terminal, shell):
    (shell.folder / "ask.c").write_text("""#include <shmem.h>
        #include <stdio.h>
        int main(void) {
            int n;
            shmem_init();
            if (!shmem_my_pe() && printf("Size? ") && scanf("%d", &n)) printf("%d\\n", 2 * n);
        }""")
    session = terminal(2, "ask.c")
    session.wait_for(r"^Size\? $")
    # By then a status line would have come.
    time.sleep(3.6)
    session.type("21\n")
    assert session.process.wait(60) == 0
    assert session.screen() == "Size? 21\n42\n"
