"""Runs a command and records what it cost: meter.py PID_FILE COST_FILE COMMAND...

A child's peak memory starts from its parent's, so the benchmarks' large process cannot be that parent.
The command is killed when standard input closes, which it does however the benchmarks end.
"""

import os
import signal
import sys
import threading
import time


def main(pid_file: str, cost_file: str, *command: str) -> None:
    no_input = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)]
    began = time.monotonic()
    # A shell's background job ignores SIGINT, which would spare the command work that it does in a pod.
    pid = os.posix_spawn(command[0], command, os.environ, file_actions=no_input, setsigdef=[signal.SIGINT])
    with open(pid_file, "w") as file:
        file.write(str(pid))

    def kill_when_abandoned() -> None:
        os.read(0, 1)
        os.kill(pid, signal.SIGKILL)

    threading.Thread(target=kill_when_abandoned, daemon=True).start()
    _, status, usage = os.wait4(pid, 0)
    wall, cpu = time.monotonic() - began, usage.ru_utime + usage.ru_stime
    with open(cost_file, "w") as file:
        file.write(f"{os.waitstatus_to_exitcode(status)} {wall} {cpu} {usage.ru_maxrss / 1024}")


if __name__ == "__main__":
    main(*sys.argv[1:])
