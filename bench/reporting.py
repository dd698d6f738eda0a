"""The report tools beside perf report, samply and perf stat."""
from __future__ import annotations

import collections
import contextlib
import math
import re
import shlex
import shutil
import sys

from harness import MB, PERF_RECORD, PERF_REPORT, SOURCE, WORKLOADS, Bench, Command, size_of
from programs import GXX, MORE_PROGRAMS, PERF_AT_1KHZ, PROGRAMS

sys.path.append(str(SOURCE / "tests/support"))
from browser import Browser

MILLION = 1_000_000
FAST_RATE = 25_000
# Debian's g++ has no frame pointers and Go's compiler has. Its stacks are shallower, which favours perf.
GO_BUILD: Command = ["go", "build", "-a", "-p", "1", "fmt"]
PERF_FLAT: Command = [*PERF_REPORT, "--no-children", "-g", "none"]
PERF_ANNOTATE: Command = ["perf", "annotate", "--stdio"]
PERF_LINES: Command = [*PERF_REPORT, "-g", "caller,srcline"]
Peers = dict[str, Command]
STACK_VIEWS: Peers = {
    **dict.fromkeys(("opreport -c", "opreport -Xc", "opreport --tree", "opreport --tree=callers",
                     *(f"opreport --format={name}" for name in ("folded", "json", "callgrind", "pprof", "html")),
                     "opreport --format=html { session:current } { }"), PERF_REPORT),
    "opreport --tree --focus=main": [*PERF_REPORT, "--parent", "main", "--exclude-other"],
}
# Nothing was tuned on these.
OTHER_PROGRAMS: dict[str, Command] = {
    "clang": ["clang", "-std=c++17", "-O2", "-w", "-c", WORKLOADS / "large.cc", "-o", "large.o"],
    "gofmt": ["sh", "-c", 'exec gofmt -l "$(go env GOROOT)/src/net/"'],
    "node": ["node", "-e", "for (let i = 0; i < 60; i++) JSON.parse(JSON.stringify(Array.from("
                           "{length: 2e4}, (_, n) => ({n, text: n.toString(36)})))).sort((a, b) => a.text < b.text)"],
    "perl": MORE_PROGRAMS["perl"],
}


def flat_views(bench: Bench, data: str = "perf.data") -> Peers:
    """The views of the session that use no stacks, each beside a command of perf's that uses none."""
    flat = [*PERF_FLAT, "-i", data]
    half = float(re.search(r"^seconds: (.*)", bench.run(["opreport", "--health"]).output, re.M)[1]) / 2
    return {
        **dict.fromkeys(("opreport", "opreport --health", "opreport -l", "opreport -lg", "opreport -d",
                         "opreport -X", "opreport -Xd"), flat),
        "opreport -l -s symbol": [*flat, "--sort", "symbol"],
        "opreport -l --separate=cpu": flat,
        "opreport -l -e main": flat,
        "opreport -l image-exclude:libc.so.6": flat,
        f"opreport -l time:-{half:.3f}": [*flat, "--time", "0%-50%"],
        "opreport -l { session:current } { }": ["perf", "diff", data, data],
    }


def time_views(bench: Bench, views: Peers, rounds: int) -> dict[str, tuple[float, float]]:
    """The seconds of each view and of its peer. A peer of several views runs once in a round."""
    commands = list({tuple(command): None for view, peer in views.items() for command in (view.split(), peer)})
    seconds = {command: cost.seconds for command, cost in zip(commands, bench.best(*commands, rounds=rounds))}
    return {view: (seconds[tuple(view.split())], seconds[tuple(peer)]) for view, peer in views.items()}


def show_views(bench: Bench, views: Peers, session: str, rounds: int = 5) -> None:
    for view, (ours, theirs) in time_views(bench, views, rounds).items():
        bench.ratio(f"`{view}`, {session}", ours * 1000, theirs * 1000, "ms", 2)


def show_archives(bench: Bench, session: str) -> None:
    ours, theirs = bench.best(["sh", "-c", "exec oparchive -o archive.$$"], ["perf", "archive"], rounds=3)
    bench.ratio(f"`oparchive`, {session}", ours.seconds * 1000, theirs.seconds * 1000, "ms", 2)


def repeated(command: Command, times: int) -> Command:
    return ["sh", "-c", f"for i in $(seq {times}); do {shlex.join(map(str, command))}; done"]


def record_a_million(bench: Bench, recorder: Command, command: Command) -> None:
    times = math.ceil(MILLION / FAST_RATE / bench.run(command).cpu)
    bench.run([*recorder, "-F", FAST_RATE, *repeated(command, times)])


def perf_samples(bench: Bench) -> int:
    return int(re.search(r"SAMPLE events:\s*(\d+)", bench.run(["perf", "report", "--stats"]).output)[1])


def tiny(bench: Bench) -> None:
    program = bench.compile(SOURCE / "examples/split.c", "split", "-g", "-fno-omit-frame-pointer")
    # A single sample in the kernel would make perf ten times slower, as it then reads all its names.
    bench.run([*PERF_RECORD, "-g", "--all-user", "-F", "1000", program, "0.2"])
    # Both read the same samples: one stray sample in the C library would double a view's time.
    bench.run(["opimport", "perf.data"])
    # perf finds inlined calls only in stacks that it unwinds itself.
    bench.run([*PERF_AT_1KHZ, "--all-user", "-o", "dwarf.data", program, "0.2"])
    annotate = [*PERF_ANNOTATE, "--dsos", "split"]
    show_views(bench, {
        **flat_views(bench), **STACK_VIEWS,
        "opreport -lg": [*PERF_FLAT, "--sort", "symbol,srcline"],
        "opreport --format=callgrind": PERF_LINES, "opreport --format=pprof": PERF_LINES,
        "opreport -c --inline": ["perf", "report", "--stdio", "--inline", "-i", "dwarf.data"],
        "opreport --format=folded": ["perf", "script", "--no-inline"],
        **dict.fromkeys(("opannotate -sx", "opannotate -ax", "opannotate -asx"), annotate),
        "opannotate -s --inclusive": PERF_LINES, "opgprof split": PERF_REPORT,
    }, "200 samples", rounds=9)
    show_archives(bench, "200 samples")
    watch, flat = bench.best(["opreport", "--watch=0.1"], PERF_FLAT, rounds=1, keep_output=True)
    bench.ratio("`opreport --watch`, CPU for each drawing", watch.cpu * 1000 / watch.output.count(" truncated\n"),
                flat.cpu * 1000, "ms", 2)
    show_views(bench, {"ophelp": ["perf", "list"]}, "no session")


def other_programs(bench: Bench) -> None:
    """perf's flat reports read a recording without stacks. Shows each view at its lowest ratio."""
    results = collections.defaultdict(list)
    for name, command in OTHER_PROGRAMS.items():
        bench.run(["operf", *command])
        bench.run([*PERF_AT_1KHZ, *command])
        bench.run([*PERF_RECORD, "-F", "1000", "-o", "flat.data", *command])
        views = {**flat_views(bench, "flat.data"), **STACK_VIEWS,
                 "opreport --format=folded": ["perf", "script", "--no-inline"]}
        for view, (ours, theirs) in time_views(bench, views, rounds=3).items():
            results[re.sub("time:.*", "time:-HALF", view)].append((theirs / ours, name, ours, theirs))
    for view, rows in results.items():
        _, name, ours, theirs = min(rows)
        bench.ratio(f"`{view}`, {name}", ours * 1000, theirs * 1000, "ms", 2)


def large(bench: Bench) -> None:
    """Times are scaled to a million samples. Memory is not."""
    record_a_million(bench, [*PERF_RECORD, "-g"], GO_BUILD)
    record_a_million(bench, ["operf"], GXX)
    their_millions, samples = perf_samples(bench) / MILLION, bench.health()["samples"]
    views = {**flat_views(bench), **dict.fromkeys((*STACK_VIEWS, "opannotate -a -t 1", "opgprof cc1plus"), PERF_REPORT)}
    peers, peak = {}, 0
    for view, peer in views.items():
        if tuple(peer) not in peers:
            peers[tuple(peer)] = bench.best(peer, rounds=1 if peer == PERF_REPORT else 2)[0].seconds
        (cost,) = bench.best(view.split(), rounds=2)
        bench.ratio(f"`{view}`, a million samples of g++", cost.seconds * MILLION / samples,
                    peers[tuple(peer)] / their_millions, "s", 2)
        if "{" not in view:  # a differential reads twice the samples
            peak = max(peak, cost.peak)
    bench.at_most(f"Most memory, differentials aside, {samples:,} samples", peak / MB, "MB", 200)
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
    ours, theirs = bench.best(["opreport", "-c", "--inline"], ["perf", "report", "--stdio", "--inline"], rounds=3)
    bench.ratio("`opreport -c --inline`, C++ with debug information", ours.seconds, theirs.seconds, "s", 10)
    busiest = [*PERF_ANNOTATE, "--percent-limit", "1"]
    show_views(bench, {**dict.fromkeys((f"opannotate {flags} -t 1" for flags in ("-a", "-s", "-as")), busiest),
                       "opannotate -s --inclusive": PERF_LINES, "opgprof large": PERF_REPORT},
               "that program", rounds=2)
    show_archives(bench, "that program")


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
