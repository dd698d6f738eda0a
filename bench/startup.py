"""What a recording costs before its first sample and while nothing happens."""
from __future__ import annotations

import os
import pathlib
import re
import shutil
import signal
import statistics
import subprocess
import time

from harness import PERF_RECORD, SOURCE, Bench


def start_to_finish(bench: Bench) -> None:
    costs = []
    for _ in range(7):
        for command in (["operf", "true"], [*PERF_RECORD, "-g", "true"]):
            # For a second after its last event on a task, the kernel opens the next one faster.
            time.sleep(1.2)
            costs.append(bench.run(command).seconds * 1000)
    bench.ratio("`operf true`, start to finish", min(costs[0::2]), min(costs[1::2]), "ms", 2)


def wakeups(pid: int) -> int:
    return sum(int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", path.read_text(), re.MULTILINE)[1])
               for path in pathlib.Path(f"/proc/{pid}/task").glob("*/status"))


def attach(bench: Bench, pid: int) -> tuple[subprocess.Popen[str], float]:
    """Returns the recorder, and the milliseconds that it took to start."""
    time.sleep(1.2)
    start = time.perf_counter()
    operf = bench.start(["operf", "--pid", pid])
    operf.stderr.readline()
    return operf, (time.perf_counter() - start) * 1000


def attach_and_idle(bench: Bench) -> None:
    """A thousand sleeping processes of our own stand for the machine."""
    program = bench.compile(SOURCE / "examples/split.c", "split")
    crowd = bench.start(["sh", "-c", f"for i in $(seq 1000); do sleep 600 & done; {program} 600 & echo $!; wait"],
                        start_new_session=True, stderr=subprocess.DEVNULL)
    try:
        busy = int(crowd.stdout.readline())
        shutil.rmtree(bench.dir / "home/.cache", ignore_errors=True)
        delays = []
        for _ in range(6):
            operf, delay = attach(bench, crowd.pid)
            delays.append(delay)
            operf.terminate()
            operf.communicate()
        bench.at_most("Attaching to 1,000 processes, until sampling is on", statistics.median(delays[1:]), "ms", 200)
        bench.at_most("The same the first time, which reads the kernel's names", delays[0], "ms", 200)
        operf, _ = attach(bench, crowd.pid)
        time.sleep(0.1)
        os.kill(busy, signal.SIGKILL)
        time.sleep(3)
        before = wakeups(operf.pid)
        time.sleep(10)
        bench.at_most("The recorder's wake-ups while all is idle", (wakeups(operf.pid) - before) / 10, "a second", 2)
        operf.terminate()
        operf.communicate()
        assert bench.health()["samples"] > 50
    finally:
        os.killpg(crowd.pid, signal.SIGKILL)
        crowd.wait()
