"""The daemon under kills and under endless new processes. usage: stress_daemon.py [PART...]"""
from __future__ import annotations

import os
import pathlib
import random
import re
import shutil
import signal
import statistics
import sys
import time

import harness
from harness import MB, SOURCE, Bench
from procfs import bpf_programs_of, status_bytes
from programs import memory_of

KILLS = int(os.environ.get("STRESS_KILLS", 200))
CHURN_SECONDS = int(os.environ.get("STRESS_SECONDS", 600))


def daemon_pid(bench: Bench) -> int:
    return int((bench.dir / "oprofile_data/lock").read_text())


def stored(bench: Bench) -> int:
    try:
        return bench.health()["samples"]
    except RuntimeError as error:
        if "No sample found" not in str(error):
            raise
        return 0


def kills(bench: Bench) -> None:
    """Small blocks make it likely that a kill falls into a write."""
    chance = random.Random(1)
    target = bench.start([bench.compile(SOURCE / "examples/split.c", "split"), "100000"])
    start = ["opcontrol", "--start", "--session-dir=oprofile_data", f"--pid={target.pid}", "-F", "10000"]
    programs: set[str] = set()
    faults = count = 0
    try:
        for number in range(KILLS):
            is_long = number % 10 == 0
            bench.run([*start, f"--buffer-size={0 if is_long else 50}"])
            pid, began = daemon_pid(bench), harness.cpu_seconds(target.pid)
            programs |= bpf_programs_of(pid)
            time.sleep(chance.uniform(2, 4) if is_long else chance.uniform(0, 0.7))
            os.kill(pid, signal.SIGKILL)
            used = harness.cpu_seconds(target.pid) - began
            earlier, count = count, stored(bench)
            faults += not max(0, 0.9 * (used - 2)) * 10000 <= count - earlier <= (used + 0.2) * 11000
    finally:
        bench.run(["opcontrol", "--shutdown"])
        target.kill()
    time.sleep(1)
    loaded = bench.run([shutil.which("bpftool", path="/usr/sbin:/usr/bin"), "prog"]).output
    bench.at_most(f"Wrong counts after {KILLS} kills", faults, "", 0)
    bench.at_most("Hooks left in the kernel", len(programs & set(re.findall(r"^(\d+):", loaded, re.MULTILINE))), "", 0)


def churn(bench: Bench) -> None:
    """Each round runs programs that no one has seen: copies with new build ids."""
    source = bench.compile(SOURCE / "examples/split.c", "split", "-Wl,--build-id=0x" + "ab" * 20)
    loop = pathlib.Path(__file__).parent / "workloads" / "churn.py"
    cpus = len(os.sched_getaffinity(0))
    shell = bench.start(["sh", "-c", "read line; " + f"python3 {loop} {source} {CHURN_SECONDS} & " * cpus + "wait"])
    bench.run(["opcontrol", "--start", "--session-dir=oprofile_data", f"--pid={shell.pid}", "-F", "10000", "--buffer-size=0"])
    try:
        bench.run(["opcontrol", "--reset"])
        print(file=shell.stdin, flush=True)
        sizes = []
        for _ in range(100):
            time.sleep(CHURN_SECONDS / 100)
            # Rings and maps have fixed sizes, and the kernel takes pages of files as it likes.
            sizes.append(status_bytes(daemon_pid(bench), "RssAnon"))
        shell.communicate()
        peak = memory_of(daemon_pid(bench))
    finally:
        bench.run(["opcontrol", "--shutdown"])
    health = bench.health("--merge=all")
    bench.at_least(f"Samples a second on each CPU, in {CHURN_SECONDS} s of new processes", health["samples"] / CHURN_SECONDS / cpus, "", 8000)
    bench.at_most("Of those, lost", health["lost"], "samples", 0)
    bench.at_most("The daemon's peak memory, with rings and BPF maps", peak / MB, "MB", 64)
    # Memory goes up and down with the rate of new programs, so a peak rises the longer one looks.
    bench.at_most("Its heap: the mean in the last fifth, less that before halfway", (statistics.mean(sizes[80:]) - statistics.mean(sizes[30:50])) / MB, "MB", 0.5)


if __name__ == "__main__":
    sys.exit(harness.main({"kills": kills, "churn": churn}, sys.argv[1:]))
