#!/usr/bin/env python3
"""Profiles Debian's stock programs in a guest, with opwalk and with Debian's perf, and counts
how often the daemon wakes on an idle machine.

usage: bench.py ARCH...

Times are the guest's own, which counts 2 ns for each instruction (8 on MIPS), so they do not
depend on the host. A sample comes every 500,000 instructions (250,000 on MIPS).
A stack of perf's counts as complete if it passes through __libc_start_main.
"""
import collections
import itertools
import pathlib
import random
import statistics
import sys
import tempfile

import guest

GOAL = 98
MOST_WAKEUPS = 2
IDLE_SPELLS, SPELL_SECONDS = 9, 10
PROGRAMS = {
    "sort": "/sysroot/usr/bin/sort --parallel=1 -k2 -n /tmp/words",
    "gzip": "/sysroot/bin/gzip -9c /tmp/words /tmp/words",
    "sqlite3": "/sysroot/usr/bin/sqlite3 -init /mnt/work.sql :memory: .quit",
    "bash": "/sysroot/bin/bash /mnt/work.sh",
}
RECORDERS = {
    "no profiler": "",
    "opwalk, hook": "operf -F $rate -d /tmp/data --capture=hook",
    "opwalk, snapshots": "operf -F $rate -d /tmp/data --capture=snapshot",
    "perf -g": "perf record -q -N -B -e cpu-clock -F $rate -o /tmp/data -g --",
    "perf dwarf": "perf record -q -N -B -e cpu-clock -F $rate -o /tmp/data --call-graph dwarf --",
}
SQL = """create table t(a, b);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 20000)
insert into t select i, hex(i * 7919) from n;
create index x on t(b);
select count(*), avg(a) from t group by b like '3%1';
"""
SHELL = """f() { local a=$1; case $a in *1) return 1;; esac; echo "${a//2/x}"; }
for ((i = 0; i < 2000; i++)); do f $((i * 7)) || v[i]=$i; done
"""
# Built-in commands only, to leave the machine idle.
IDLE = f"""
cd /tmp
mkfifo silence
for capture in hook snapshot; do
    opcontrol --session-dir=$capture --capture=$capture --start
    daemon=/proc/$(cat $capture/lock)
    for spell in $(seq 0 {IDLE_SPELLS}); do
        read -t {SPELL_SECONDS} nothing <>silence || true
        for thread in $daemon/task/*; do
            read ran waited turns <$thread/schedstat && echo $thread $turns
        done >$capture.$spell
    done
    opcontrol --session-dir=$capture --shutdown
    cp $capture.* /mnt
done
"""


def commands(recorder, program, name):
    """Leaves NAME.time, NAME.size, and NAME.health or NAME.stacks."""
    lines = [f"/bin/time -f '%U %S' -o {name}.time {recorder} {program} >/dev/null 2>{name}.log"]
    if recorder.startswith("operf"):
        lines += [f"cat /tmp/data/samples/current/*.ops | wc -c >{name}.size",
                  f"opreport --session-dir=/tmp/data --health >{name}.health"]
    elif recorder:
        lines += [f"wc -c </tmp/data >{name}.size",
                  f"perf script -i /tmp/data --no-inline -F comm,ip,sym >{name}.stacks || true"]
    return "\n".join([*lines, "rm -rf /tmp/data\n"])


def count_stacks(path):
    """Returns the numbers of complete stacks and of samples."""
    if path.with_suffix(".health").exists():
        health = guest.read_health(path.with_suffix(".health"))
        outside = health.get("truncated (exec or exit)", 0)
        return health["complete"], health["samples"] + health["lost"] - outside
    stacks = path.with_suffix(".stacks").read_text(errors="replace").strip().split("\n\n")
    return sum("__libc_start_main" in stack for stack in stacks), len(stacks)


def measure(arch, folder):
    numbers = random.Random(1)
    (folder / "words").write_text("".join(
        f"w{numbers.getrandbits(20):x} {numbers.getrandbits(24)}\n" for _ in range(20000)))
    (folder / "work.sql").write_text(SQL)
    (folder / "work.sh").write_text(SHELL)
    # Each command runs once beforehand, so that no run pays for reading files over 9p.
    script = f"rate={500 if arch.startswith('mips') else 1000}; cp words /tmp\n"
    script += "".join(commands(recorder, "true", "warm") for recorder in RECORDERS.values())
    for program, command in PROGRAMS.items():
        script += commands("", command, "warm")
        script += "".join(commands(recorder, command, f"{program}-{number}")
                          for number, recorder in enumerate(RECORDERS.values()))
    guest.run(arch, folder, script, is_long=True)


def report(arch, folder):
    """Prints a table and returns whether opwalk met its goal."""
    met = True
    print(f"\n{arch:8} {'recorder':18} {'CPU, s':>7} {'samples':>8} {'complete':>9} {'bytes each':>11}")
    for program in PROGRAMS:
        for number, recorder in enumerate(RECORDERS):
            path = folder / f"{program}-{number}"
            seconds = sum(map(float, path.with_suffix(".time").read_text().split()))
            row = f"{program:8} {recorder:18} {seconds:7.2f}"
            if RECORDERS[recorder]:
                complete, samples = count_stacks(path)
                size = int(path.with_suffix(".size").read_text())
                row += f" {samples:8} {complete / samples:9.1%} {size / samples:11.0f}"
                met &= recorder.startswith("perf") or 100 * complete >= GOAL * samples
            print(row)
    return met


def read_turns(path):
    """Returns how often each thread has been given the CPU."""
    rows = map(str.split, path.read_text().splitlines())
    return collections.Counter({thread: int(turns) for thread, turns in rows})


def measure_idle(arch, folder):
    """Prints the wake-ups of all the daemon's threads, and returns whether they are few enough.
    The median counts, since in some spells the daemon analyses the shell's code."""
    guest.run(arch, folder, IDLE, is_long=True)
    met = True
    for capture in ("hook", "snapshot"):
        turns = [read_turns(folder / f"{capture}.{spell}") for spell in range(IDLE_SPELLS + 1)]
        rates = [(after - before).total() / SPELL_SECONDS
                 for before, after in itertools.pairwise(turns)]
        print(f"idle, whole machine, {capture}: {statistics.median(rates):.1f} wake-ups a second, "
              f"and {max(rates):.1f} in the worst {SPELL_SECONDS} s")
        met &= statistics.median(rates) <= MOST_WAKEUPS
    return met


def main():
    results = []
    for arch in sys.argv[1:] or sys.exit(__doc__):
        with tempfile.TemporaryDirectory(prefix="opwalk-bench-") as folder:
            measure(arch, pathlib.Path(folder))
            results.append(report(arch, pathlib.Path(folder)))
            results.append(measure_idle(arch, pathlib.Path(folder)))
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
