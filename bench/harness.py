"""What the benchmarks share: running and measuring commands, and the table of results."""
from __future__ import annotations

import dataclasses
import os
import pathlib
import subprocess
import tempfile
import time
from typing import Callable, Sequence, Union

SOURCE = pathlib.Path(__file__).resolve().parents[1]
BUILD = pathlib.Path(os.environ.get("OPWALK_BUILD", SOURCE / "build"))
WORKLOADS = SOURCE / "bench" / "workloads"
MB = 1e6

Command = Sequence[Union[str, int, pathlib.Path]]
PERF_RECORD = ["perf", "record", "-q", "--no-bpf-event"]
PERF_DWARF = [*PERF_RECORD, "--call-graph", "dwarf"]
PERF_REPORT = ["perf", "report", "--stdio", "--no-inline"]


@dataclasses.dataclass
class Cost:
    seconds: float
    cpu: float  # with that of the children
    own_cpu: float  # without it
    peak: int  # bytes
    output: str


class Bench:
    """A scratch folder, with the built tools on PATH and a home of its own."""

    def __init__(self) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="opwalk-bench-")
        self.dir = pathlib.Path(self._scratch.name)
        (self.dir / "home").mkdir()
        self.env = dict(os.environ, PATH=f"{BUILD}:/usr/bin:{os.environ['PATH']}:{BUILD}/peers/bin",
                        HOME=str(self.dir / "home"))
        for name in ("DEBUGINFOD_URLS", "XDG_CACHE_HOME"):
            self.env.pop(name, None)
        self.misses = 0

    def start(self, command: Command, **options: object) -> subprocess.Popen[str]:
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
                   **options}
        return subprocess.Popen([str(word) for word in command], cwd=self.dir, env=self.env,
                                text=True, **options)

    def run(self, command: Command, keep_output: bool = True) -> Cost:
        with tempfile.TemporaryFile("w+", errors="replace") as output, tempfile.TemporaryFile("w+") as errors:
            start = time.perf_counter()
            process = self.start(command, stdin=subprocess.DEVNULL, stderr=errors,
                                 stdout=output if keep_output else subprocess.DEVNULL)
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
            seconds = time.perf_counter() - start
            own_cpu = cpu_seconds(process.pid)
            _, process.returncode, usage = os.wait4(process.pid, 0)
            errors.seek(0)
            if process.returncode:
                raise RuntimeError(f"{command} failed:\n{errors.read()}")
            output.seek(0)
            return Cost(seconds, usage.ru_utime + usage.ru_stime, own_cpu, usage.ru_maxrss * 1024,
                        output.read())

    def best(self, *commands: Command, rounds: int = 5,
             key: Callable[[Cost], float] = lambda cost: cost.seconds,
             keep_output: bool = False) -> list[Cost]:
        """Runs the commands in turn, and returns the lowest cost of each."""
        costs = [[self.run(command, keep_output) for command in commands] for _ in range(rounds)]
        return [min(column, key=key) for column in zip(*costs)]

    def compile(self, source: pathlib.Path, name: str, *flags: str) -> pathlib.Path:
        self.run(["gcc", "-O2", source, *flags, "-o", name])
        return self.dir / name

    def health(self, *words: str) -> dict[str, int]:
        rows = (line.split(": ", 1) for line in self.run(["opreport", "--health", *words]).output.splitlines())
        return {key: int(value) for key, value in rows if value.isdigit()}

    def ratio(self, what: str, ours: float, theirs: float, unit: str, target: float | None = None,
              peer: str = "perf") -> None:
        """A cost beside a peer's. The ratio says how many times lower ours is."""
        times = f"{theirs / ours:.1f}x" if ours > 0 else "no measurable cost"
        self._row(what, f"{ours:.3g} {unit}", f"{theirs:.3g} {unit} {peer}", times,
                  target and f"{target:g}x", not target or ours * target <= theirs)

    def at_least(self, what: str, value: float, unit: str, target: float, peer: str = "") -> None:
        self._row(what, f"{value:.5g} {unit}", peer, "", f"{target:g} or more", value >= target)

    def at_most(self, what: str, value: float, unit: str, target: float, peer: str = "") -> None:
        self._row(what, f"{value:.3g} {unit}", peer, "", f"{target:g} or less", value <= target)

    def _row(self, what: str, ours: str, theirs: str, times: str, target: str | None, is_met: bool) -> None:
        self.misses += not is_met
        print(f"| {what:<58} | {ours:<12} | {theirs:<18} | {times:<6} | {target or ''}{'' if is_met else ', MISSED'} |", flush=True)


def cpu_seconds(pid: int) -> float:
    """Of all threads of a process, also one that has ended but not been reaped."""
    return time.clock_gettime(~pid << 3 | 2)


def size_of(path: pathlib.Path) -> int:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())


def main(parts: dict[str, Callable[[Bench], None]], chosen: Sequence[str]) -> int:
    """Runs the chosen parts, or all. The status is 1 if a target was missed."""
    if set(chosen) - set(parts):
        raise SystemExit(f"the parts are: {' '.join(parts)}")
    bench = Bench()
    print(f"| {'':<58} | {'opwalk':<12} | {'Peer':<18} | Ratio  | Target |\n|---|---|---|---|---|")
    for name in chosen or parts:
        parts[name](bench)
    return int(bench.misses > 0)
