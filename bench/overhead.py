"""What a stack costs the program that is sampled."""
from __future__ import annotations

import ctypes
import os
import pathlib
import re

from harness import PERF_DWARF, PERF_RECORD, SOURCE, WORKLOADS, Bench, Command
from procfs import descriptor_facts
from programs import GXX

TIMER: Command = ["-e", "cpu-clock", "-c", "100000"]


def build_pauses(bench: Bench) -> tuple[pathlib.Path, pathlib.Path]:
    source = WORKLOADS / "pauses.c"
    return (bench.compile(source, "plain", "-fomit-frame-pointer"),
            bench.compile(source, "framed", "-fno-omit-frame-pointer"))


def added_by_stacks(bench: Bench, depth: int) -> tuple[float, float]:
    """Microseconds that opwalk and `perf record -g` add to a sample without a stack."""
    plain, framed = build_pauses(bench)
    # perf's walk stops in the C library, three frames short, so it gets three more of its own.
    bare, ours, theirs = (float(cost.output) / 1000 for cost in bench.best(
        [*PERF_RECORD, *TIMER, "taskset", "1", plain, depth, "0.3"],
        ["operf", "-e", "TIMER:100000", "taskset", "1", plain, depth, "0.3"],
        [*PERF_RECORD, *TIMER, "-g", "taskset", "1", framed, depth + 3, "0.3"],
        rounds=9, key=lambda cost: float(cost.output), keep_output=True))
    return ours - bare, theirs - bare


def pauses(bench: Bench) -> None:
    for depth in (8, 34, 120):
        bench.ratio(f"Time that a stack adds to a sample, {depth} frames", *added_by_stacks(bench, depth), "µs", 2, "perf -g")


def time_in_hook(bench: Bench, *options: str) -> float:
    """Microseconds for each sample of g++. BPF keeps statistics while the descriptor is open."""
    statistics = ctypes.CDLL("libbpf.so.1").bpf_enable_stats(0)
    operf = bench.start(["operf", *options, "sh", "-c", " ".join(map(str, GXX)) + "; echo done; read line"])
    operf.stdout.readline()
    facts = descriptor_facts(operf.pid)
    operf.communicate("\n")
    os.close(statistics)
    total = int(re.search(r"prog_type:\s*7\n.*?run_time_ns:\s*(\d+)", facts, re.DOTALL)[1])
    return total / bench.health()["samples"] / 1000


def cold_hook(bench: Bench) -> None:
    shallow = {callers: time_in_hook(bench, f"--callgraph={callers}") for callers in (0, 1)}
    whole = time_in_hook(bench)
    rows = [line.rsplit(" ", 1) for line in bench.run(["opreport", "--format=folded"]).output.splitlines()]
    count = sum(int(number) for _, number in rows)
    depth = round(sum(stack.count(";") * int(number) for stack, number in rows) / count)
    theirs = added_by_stacks(bench, depth)[1]
    bench.ratio(f"The hook's mean time over g++, {depth} frames on average", whole, theirs, "µs", 1, "perf -g")
    for callers, ours in shallow.items():
        bench.ratio(f"The same with --callgraph={callers}", ours, theirs, "µs", peer="perf -g")


def short_lives(bench: Bench) -> None:
    """The recorder's wake-ups end these processes' turns on a CPU, which favours them."""
    program = bench.compile(SOURCE / "tests/programs/lives.c", "lives", "-pthread")
    spinner = bench.start(["sh", "-c", "while :; do :; done"])
    for kind, work in (("forks", 300), ("execs", 0)):
        milliseconds = int(bench.run(["operf", "-F", 1000, program, kind, 10000, work]).output) / 1000
        bench.at_most(f"Samples for each period of 10,000 {kind}, beside a spinner",
                      bench.health()["samples"] / milliseconds, "", 1.1)
    spinner.kill()
    spinner.communicate()


def events(bench: Bench) -> None:
    program = bench.compile(WORKLOADS / "events.c", "events", "-pthread")
    for what, kind, ours, theirs in (("page fault", "fault", "PAGE_FAULTS:1", "page-faults"),
                                     ("context switch", "switch", "CONTEXT_SWITCHES:1", "context-switches")):
        command = ["taskset", "1", program, kind, "0.3"]
        alone, *recorded = (float(cost.output.split()[1]) / 1000 for cost in bench.best(
            command, ["taskset", "2", "operf", "-e", ours, *command],
            # A ring that is full drops a sample before it copies the stack, which would flatter perf.
            ["taskset", "2", *PERF_DWARF, "-m", "256M", "-o", "/dev/null", "-e", theirs, "-c", "1", *command],
            key=lambda cost: float(cost.output.split()[1]), keep_output=True))
        bench.ratio(f"Time that a stack adds to a {what}", *(cost - alone for cost in recorded), "µs", 2)
        # On one CPU the program also waits for its recorder, and perf's writes to a real file.
        command[-1] = "1"
        recorded = [float(cost.output.split()[1]) / 1000 for cost in bench.best(
            ["taskset", "1", "operf", "-e", ours, *command],
            ["taskset", "1", *PERF_DWARF, "-m", "256M", "-e", theirs, "-c", "1", *command],
            rounds=3, key=lambda cost: float(cost.output.split()[1]), keep_output=True)]
        bench.ratio("The same with the recorder's work", *(cost - alone for cost in recorded), "µs", 2)

    cpus = sorted(os.sched_getaffinity(0))
    script = "".join(f"taskset -c {cpu} {program} fault 10 100000 & " for cpu in cpus) + "wait"
    bench.run(["operf", "-e", "PAGE_FAULTS:1", "sh", "-c", script])
    health = bench.health()
    bench.at_least("Page faults a second on each CPU, for ten seconds", health["samples"] / 10 / len(cpus) / 1000, "thousand", 100)
    bench.at_most("Of those, lost", health["lost"], "samples", 0)
