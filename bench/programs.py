"""Debian's own programs under opwalk and under perf: stacks, sizes, time and memory."""
from __future__ import annotations

import collections
import pathlib
import re
import time

from harness import (MB, PERF_DWARF, PERF_REPORT, SOURCE, WORKLOADS, Bench, Command, cpu_seconds,
                     size_of)
from procfs import descriptor_facts, status_bytes

GXX: Command = ["g++", "-std=c++17", "-O2", "-c", WORKLOADS / "large.cc", "-o", "large.o"]
PROGRAMS: dict[str, Command] = {
    "g++": GXX,
    "sqlite3": ["sqlite3", ":memory:", f".read {WORKLOADS / 'queries.sql'}"],
    "python3": ["python3", WORKLOADS / "script.py"],
    "100 gcc runs": ["sh", "-c", f"for i in $(seq 100); do gcc -O1 -c {SOURCE}/examples/split.c; done"],
}
MORE_PROGRAMS: dict[str, Command] = {
    "xz": ["sh", "-c", "head -c 3000000 /usr/bin/python3 | xz -6 > /dev/null"],
    "perl": ["perl", "-e", "my %h; $h{$_ % 50021} .= sprintf '%x', $_ for 1 .. 3e6; my @s = sort values %h"],
    "openssl": ["sh", "-c", "for a in rsa2048 ecdsap256 sha512; do openssl speed -seconds 1 -bytes 4096 $a; done"],
    "shell pipeline": ["bash", "-c", "seq 900000 | sed s/1/one/ | awk '{print $1 $1}' | sort | gzip | sha256sum"],
}
PERF_AT_1KHZ: Command = [*PERF_DWARF, "-F", "1000"]


def complete(health: dict[str, int]) -> collections.Counter[str]:
    """A task in exec or exit has no user stack, and so is not judged."""
    return collections.Counter(whole=health["complete"], too_deep=health.get("truncated (depth limit)", 0),
                               judged=health["samples"] - health.get("truncated (exec or exit)", 0))


def show_completeness(bench: Bench, name: str, counts: collections.Counter[str], target: float, peer: str = "") -> None:
    bench.at_least(f"Complete stacks, {name}", 100 * counts["whole"] / counts["judged"], "%", target, peer)
    if counts["too_deep"]:
        bench.at_least("The same, of those with at most 1,024 callers",
                       100 * counts["whole"] / (counts["judged"] - counts["too_deep"]), "%", target)


def perf_completeness(bench: Bench) -> float:
    stacks = bench.run(["perf", "script", "--no-inline", "-F", "ip,sym,dso"]).output.strip().split("\n\n")
    # perf often stops a frame or two short of the entry, which is not held against it.
    return 100 * sum(bool(re.search(r"__libc_start_|start_thread|_dl_start|_dl_init|clone3?\b", stack)) for stack in stacks) / len(stacks)


def beside_perf(bench: Bench) -> None:
    sizes = collections.Counter()
    bench.run(["operf", "true"])
    for name, command in PROGRAMS.items():
        bench.run([*PERF_AT_1KHZ, "-z", *command])
        sizes["perf"] += size_of(bench.dir / "perf.data")
        snapshots = bench.run(["operf", "--capture=snapshot", *command])
        snapshot_report = bench.run(["opreport", "-c"])
        ours, theirs = bench.best(["operf", *command], [*PERF_AT_1KHZ, *command], rounds=3,
                                  key=lambda cost: cost.own_cpu)
        sizes["opwalk"] += size_of(bench.dir / "oprofile_data/samples/current")
        report, perf_report = bench.best(["opreport", "-c"], PERF_REPORT, rounds=3)
        show_completeness(bench, name, complete(bench.health()), 99.5, f"{perf_completeness(bench):.1f} % perf")
        bench.ratio(f"`opreport -c`, {name}", report.seconds, perf_report.seconds, "s", 5)
        perf_cpu = theirs.own_cpu + perf_report.cpu
        bench.ratio(f"CPU of recorder and report, {name}", ours.own_cpu + report.cpu, perf_cpu, "s", 5)
        bench.ratio(f"The same with snapshots, {name}", snapshots.own_cpu + snapshot_report.cpu, perf_cpu, "s", 1)
        if command is GXX:
            later = bench.health("time:1-")
            bench.at_least("Walks by the hook alone after the first second, g++", 100 * later["finished by hook"] / later["samples"], "%", 95)
    bench.ratio("Sample files, all four programs", sizes["opwalk"] / MB, sizes["perf"] / MB, "MB", 10, "perf -z")


def completeness(bench: Bench) -> None:
    for capture in ("hook", "snapshot"):
        totals = collections.Counter()
        for name, command in {**PROGRAMS, **MORE_PROGRAMS}.items():
            bench.run(["operf", f"--capture={capture}", *command])
            counts = complete(bench.health())
            totals += counts
            show_completeness(bench, f"{capture}, {name}", counts, 99.5)
        show_completeness(bench, f"{capture}, overall", totals, 99.9)


def memory_of(pid: int) -> int:
    """The peak of resident memory, with all of the rings and BPF maps: the kernel allocates them whole."""
    shared = re.findall(r"anon_inode:(bpf-map|\[perf_event\])\nSize: *(\d+).*?\nRss: *(\d+)",
                        pathlib.Path(f"/proc/{pid}/smaps").read_text(), re.DOTALL)
    rings = sum(int(size) for kind, size, _ in shared if kind != "bpf-map")
    touched = sum(int(resident) for _, _, resident in shared)
    maps = {number: int(size) for size, number in re.findall(r"memlock:\s*(\d+)\nmap_id:\s*(\d+)", descriptor_facts(pid))}
    return status_bytes(pid, "VmHWM") + 1024 * (rings - touched) + sum(maps.values())


def daemon_memory(bench: Bench) -> None:
    script = " ".join(map(str, GXX)) + "; echo done; read line"
    operf = bench.start(["operf", "sh", "-c", script])
    operf.stdout.readline()
    bench.at_most("Recorder's memory with its rings and BPF maps, g++", memory_of(operf.pid) / MB, "MB", 50)
    operf.communicate("\n")


def steady_state(bench: Bench) -> None:
    """The recorder's CPU time over four seconds of a long run, after two to warm up."""
    program = " ".join(f"'{word}'" for word in PROGRAMS["sqlite3"])
    command = ["timeout", "--preserve-status", "7", "sh", "-c", f"trap exit TERM; while :; do {program}; done"]
    for rate in (1000, 10000):
        costs = []
        for recorder in (["operf"], [*PERF_DWARF, "-o", "perf.data"]):
            process = bench.start([*recorder, "-F", rate, *command])
            time.sleep(2)
            before = cpu_seconds(process.pid)
            time.sleep(4)
            costs.append((cpu_seconds(process.pid) - before) / (4 * rate) * 1e6)
            process.communicate()
        bench.ratio(f"Recorder's CPU for each sample at {rate // 1000} kHz, sqlite3", *costs, "µs", 2)
