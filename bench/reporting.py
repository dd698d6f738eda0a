"""The report tools beside perf report, samply and perf stat."""
from __future__ import annotations

import contextlib
import math
import re
import shlex
import shutil
import sys

from harness import MB, PERF_RECORD, PERF_REPORT, SOURCE, WORKLOADS, Bench, Command, size_of
from programs import GXX, PERF_AT_1KHZ, PROGRAMS

sys.path.append(str(SOURCE / "tests/support"))
from browser import Browser

MILLION = 1_000_000
FAST_RATE = 25_000
# Debian's g++ has no frame pointers and Go's compiler has. Its stacks are shallower, which favours perf.
GO_BUILD: Command = ["go", "build", "-a", "-p", "1", "fmt"]
PERF_FLAT: Command = [*PERF_REPORT, "--no-children", "-g", "none"]
# Those that use no stacks are set beside a perf report that uses none.
FLAT_VIEWS = ["opreport", "opreport --health", "opreport -l", "opreport -lg", "opreport -d", "opreport -Xd"]
STACK_VIEWS = ["opreport -c", "opreport --tree", "opreport --tree=callers",
               *(f"opreport --format={name}" for name in ("folded", "json", "callgrind", "pprof", "html"))]


def repeated(command: Command, times: int) -> Command:
    return ["sh", "-c", f"for i in $(seq {times}); do {shlex.join(map(str, command))}; done"]


def record_a_million(bench: Bench, recorder: Command, command: Command) -> None:
    times = math.ceil(MILLION / FAST_RATE / bench.run(command).cpu)
    bench.run([*recorder, "-F", FAST_RATE, *repeated(command, times)])


def perf_samples(bench: Bench) -> int:
    return int(re.search(r"SAMPLE events:\s*(\d+)", bench.run(["perf", "report", "--stats"]).output)[1])


def tiny(bench: Bench) -> None:
    program = bench.compile(SOURCE / "examples/split.c", "split", "-g", "-fno-omit-frame-pointer")
    bench.run(["operf", program, "0.2"])
    bench.run([*PERF_RECORD, "-g", "-F", "1000", program, "0.2"])
    annotate = ["perf", "annotate", "--stdio"]
    with_lines = [*PERF_REPORT, "-g", "caller,srcline"]
    peers = {**dict.fromkeys(FLAT_VIEWS, PERF_FLAT), **dict.fromkeys(STACK_VIEWS, PERF_REPORT),
             "opreport -lg": [*PERF_FLAT, "--sort", "symbol,srcline"],
             "opreport --format=callgrind": with_lines, "opreport --format=pprof": with_lines,
             "opannotate -s": annotate, "opannotate -a": annotate, "opgprof split": PERF_REPORT}
    for view, peer in peers.items():
        ours, theirs = bench.best(view.split(), peer)
        bench.ratio(f"`{view}`, 200 samples", ours.seconds * 1000, theirs.seconds * 1000, "ms", 2)


def large(bench: Bench) -> None:
    """Times are scaled to a million samples. Memory is not."""
    record_a_million(bench, [*PERF_RECORD, "-g"], GO_BUILD)
    their_millions = perf_samples(bench) / MILLION
    flat, whole = (cost.seconds / their_millions for cost in bench.best(PERF_FLAT, PERF_REPORT, rounds=1))
    record_a_million(bench, ["operf"], GXX)
    samples = bench.health()["samples"]
    peak = 0
    for view in (*FLAT_VIEWS, *STACK_VIEWS, "opannotate -a -t 1", "opgprof cc1plus"):
        (cost,) = bench.best(view.split(), rounds=2)
        bench.ratio(f"`{view}`, a million samples of g++", cost.seconds * MILLION / samples,
                    flat if view in FLAT_VIEWS else whole, "s", 2)
        peak = max(peak, cost.peak)
    bench.at_most(f"Most memory of those views, {samples:,} samples", peak / MB, "MB", 200)
    bench.run(["opreport", "--format=html", "-o", "page.html"])
    bench.at_most("The page of that session", size_of(bench.dir / "page.html") / MB, "MB", 10)
    bench.at_most("That page in headless Chromium, until all is drawn", drawing_seconds(bench), "s", 1)


def drawing_seconds(bench: Bench) -> float:
    with contextlib.closing(Browser()) as browser:
        browser.open(bench.dir / "page.html")
        return browser.evaluate("performance.getEntriesByName('table drawn')[0].startTime") / 1000


def inline(bench: Bench) -> None:
    bench.run(["g++", "-std=c++17", "-O2", "-g", WORKLOADS / "large.cc", "-o", "large"])
    command = repeated(["./large", " ".join(f"word {'abcdefg'[:n % 7]}" for n in range(8000))], 20)
    bench.run(["operf", *command])
    bench.run([*PERF_AT_1KHZ, *command])
    ours, theirs = bench.best(["opreport", "-c", "--inline"], ["perf", "report", "--stdio", "--inline"], rounds=1)
    bench.ratio("`opreport -c --inline`, C++ with debug information", ours.seconds, theirs.seconds, "s", 10)


def imports(bench: Bench) -> None:
    has_samply = shutil.which("samply", path=bench.env["PATH"])
    if not has_samply:
        print("| Without `make bench-peers`, imports are set beside perf alone | | | | |")
    for name, recording in (("DWARF, g++", [*PERF_AT_1KHZ, *GXX]),
                            ("DWARF, python3", [*PERF_AT_1KHZ, *PROGRAMS["python3"]]),
                            ("frame pointers, Go", [*PERF_RECORD, "-g", "-F", "10000", *GO_BUILD])):
        bench.run(recording)
        commands = [["opimport", "--session-dir=imported", "perf.data"],
                    ["opreport", "--session-dir=imported", "-c"], PERF_REPORT]
        if has_samply:
            commands.append(["samply", "import", "--save-only", "-o", "samply.json", "perf.data"])
        imported, report, perf, *samply = (cost.seconds for cost in bench.best(*commands, rounds=3))
        bench.ratio(f"`opimport` and `opreport -c`, {name}", imported + report, perf, "s", 2)
        if samply:
            bench.ratio(f"`opimport`, {name}", imported, samply[0], "s", 2, "samply")


def counting(bench: Bench) -> None:
    ours, theirs = bench.best(["ocount", "-e", "PAGE_FAULTS", "true"],
                              ["perf", "stat", "-e", "page-faults", "true"], rounds=9)
    bench.ratio("`ocount true`", ours.seconds * 1000, theirs.seconds * 1000, "ms", 1, "perf stat")
