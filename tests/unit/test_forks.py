import os
import threading

from tests.lab.forks import Fork


def test_every_thread_that_waits_for_a_fork_sees_it_end():
    for _ in range(100):
        reading, writing = os.pipe()
        os.write(writing, b"%10d" % 1)
        fork = Fork([], reading)
        waiting = [threading.Thread(target=fork.wait, daemon=True) for _ in range(3)]
        for thread in waiting:
            thread.start()
        os.write(writing, b"%10d" % 3)
        os.close(writing)
        assert fork.wait(30) == 3

        reused = os.pipe()  # takes the closed pipe's number
        for thread in waiting:
            thread.join(30)
        assert not any(thread.is_alive() for thread in waiting)
        os.close(reused[0]), os.close(reused[1])
