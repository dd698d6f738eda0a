#!/usr/bin/env python3
"""Judges the walk at every instruction of random and stock programs, for many targets.

A case's compiler and options follow from its target and seed, so `matrix.py TARGET --seed N
--count 1` repeats it. Programs stay in BUILD/oracle-cases, each beside its unstripped twin.
"""
import argparse
import collections
import concurrent.futures
import dataclasses
import hashlib
import os
import pathlib
import random
import shutil
import subprocess
import sys

from generate import generate

SOURCE = pathlib.Path(__file__).resolve().parents[2]
BUILD = pathlib.Path(os.environ.get("OPWALK_BUILD", SOURCE / "build"))
JUDGE = BUILD / "tests" / "oracle" / "judge-walks"
CASES = BUILD / "oracle-cases"
RANDOM_GOAL = 99.5
STOCK_GOAL = 98.0


@dataclasses.dataclass(frozen=True)
class Target:
    triplet: str
    modes: tuple = ("",)
    emulator: str = ""


TARGETS = {
    "amd64": Target("x86_64-linux-gnu"),
    "i386": Target("x86_64-linux-gnu", ("-m32",)),
    "armhf": Target("arm-linux-gnueabihf", emulator="qemu-arm",
                    modes=("-mthumb", "-marm", "-mthumb -DINTERWORK", "-mthumb", "-marm -mapcs-frame")),
    "mipsel": Target("mipsel-linux-gnu", emulator="qemu-mipsel"),
    "mips": Target("mips-linux-gnu", emulator="qemu-mips"),
    "mips64el": Target("mips64el-linux-gnuabi64", emulator="qemu-mips64el"),
    "arm64": Target("aarch64-linux-gnu", ("", "", "-mbranch-protection=standard"), "qemu-aarch64"),
}

STOCK = {
    "sort": ["usr/bin/sort", "--parallel=1", "-k2", "-n", "words"],
    "gzip": ["bin/gzip", "-c", "words"],
    "sqlite3": ["usr/bin/sqlite3", ":memory:",
                "create table t(a, b); with recursive n(i) as (select 1 union all select i + 1 "
                "from n where i < 30) insert into t select i, hex(i * 7919) from n; "
                "create index x on t(b); select count(*), avg(a) from t group by b like '3%1';"],
    "bash": ["bin/bash", "--norc", "-c",
             'f() { local a=$1; case $a in *1) return 1;; esac; echo "${a//2/x}"; }; '
             "for ((i = 0; i < 6; i++)); do f $((i * 7)) || v[i]=$i; done"],
}


@dataclasses.dataclass
class Result:
    name: str
    counts: collections.Counter
    findings: str = ""

    @property
    def steps(self):
        return sum(self.counts[key] for key in ("complete", "truncated", "false"))

    @property
    def percent(self):
        return 100 * self.counts["complete"] / max(self.steps, 1)

    @property
    def percent_of_recorded(self):
        """Leaves out the instructions at which the program itself has lost a return address."""
        recorded = self.steps - self.counts["truncated.address-erased"]
        return 100 * self.counts["complete"] / max(recorded, 1)

    def __str__(self):
        reasons = "".join(f", {key.split('.')[1]} {count}" for key, count in self.counts.items()
                          if key.startswith("truncated."))
        walks = sum(count for key, count in self.counts.items() if key.startswith("walks."))
        return (f"{self.name}: {self.percent:.3f}% complete of {self.steps} instructions "
                f"({walks} walks; {self.percent_of_recorded:.3f}% where no address is erased), "
                f"{self.counts['false']} false{reasons}\n{self.findings}").rstrip()


def total(name, results):
    return Result(name, sum((result.counts for result in results), collections.Counter()))


def missing_tools(name):
    target = TARGETS[name]
    tools = [f"{target.triplet}-gcc", "clang", target.emulator]
    return [tool for tool in tools if tool and not shutil.which(tool)]


def judge(name, command, options):
    done = subprocess.run([JUDGE, *options, *command], cwd=CASES, env={"PATH": os.environ["PATH"]},
                          capture_output=True, text=True, timeout=900, check=False)
    if done.returncode:
        raise RuntimeError(f"{name}: status {done.returncode}\n{done.stdout}{done.stderr}")
    lines = done.stdout.splitlines()
    totals = (line.split(": ") for line in lines if not line.startswith(" "))
    return Result(name, collections.Counter({key: int(count) for key, count in totals}),
                  "\n".join(line for line in lines if line.startswith(" ")))


def choose_build(name, seed):
    """Returns the compiler's command line and whether to strip. Ten seeds cover each -O twice."""
    target, choose = TARGETS[name], random.Random(f"{name} {seed}").choice
    use_clang = seed % 2
    mode = choose([mode for mode in target.modes if not (use_clang and "apcs" in mode)])
    tables = ["-fasynchronous-unwind-tables", "-g",
              "-fno-asynchronous-unwind-tables -fno-unwind-tables"]
    words = [f"clang --target={target.triplet}" if use_clang else f"{target.triplet}-gcc", mode,
             ["-O2", "-Os", "-O0", "-O3", "-O1"][seed % 5],
             choose(["-fomit-frame-pointer", "-fno-omit-frame-pointer"]), choose(["", *tables]),
             choose(["-static", "-static -fno-pie", "-static", "-fpie -pie", "-fno-pie -no-pie"])]
    return " ".join(words).split(), choose([True, True, False])


def build(name, seed, rounds=3):
    """Returns the program, which is built only once, and a description of it."""
    command, stripped = choose_build(name, seed)
    text = generate(seed, rounds)
    digest = hashlib.sha1(f"{command}{text}".encode()).hexdigest()[:6]
    program = CASES / f"{name}-{seed}-{digest}"
    if not program.exists():
        CASES.mkdir(exist_ok=True)
        source, twin = program.with_suffix(".c"), program.with_suffix(".full")
        source.write_text(text)
        subprocess.run([*command, "-w", source, "-o", twin], check=True)
        subprocess.run([f"{TARGETS[name].triplet}-objcopy", *["--strip-all"] * stripped, twin,
                        program], check=True)
    words = [word for word in command if not word.startswith("--target")]
    return program, " ".join([name, f"seed {seed}", *words, *["stripped"] * stripped])


def judge_random(name, seed, options=()):
    program, description = build(name, seed)
    target = TARGETS[name]
    libraries = [f"--sysroot=/usr/{target.triplet}"] if target.emulator else []
    return judge(description, [program], ["--interrupt=1500", *libraries, *options])


def judge_stock(name, program, options=()):
    root = pathlib.Path("/")
    if TARGETS[name].emulator:
        root = pathlib.Path(subprocess.check_output([SOURCE / "tests/guest/sysroot", name],
                                                    text=True).strip())
        options = [f"--sysroot={root}", *options]
    path, *arguments = STOCK[program]
    return judge(f"{name} {program}", [root / path, *arguments], options)


def write_words():
    CASES.mkdir(exist_ok=True)
    numbers = random.Random(1)
    (CASES / "words").write_text("".join(f"w{numbers.getrandbits(12):x} {numbers.getrandbits(16)}\n"
                                         for _ in range(300)))


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", default=list(TARGETS),
                        help=", ".join(TARGETS))
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=10, help="random programs for each target")
    parser.add_argument("--stock", nargs="*", choices=list(STOCK),
                        help="also Debian's programs: these, or all")
    parser.add_argument("--show", type=int, default=3, help="places to list for each program")
    parser.add_argument("--damage-stack", type=int, default=0, metavar="N")
    parser.add_argument("--damage-code", type=int, default=0, metavar="N")
    parser.add_argument("--swap-returns", action="store_true")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    for name in arguments.targets:
        if name not in TARGETS:
            parser.error(f"unknown target {name}")
        if missing_tools(name):
            parser.error(f"{name} needs {', '.join(missing_tools(name))}")
    return arguments


def main():
    arguments = parse_arguments()
    options = [f"--show={arguments.show}", f"--damage-stack={arguments.damage_stack}",
               f"--damage-code={arguments.damage_code}", *["--swap-returns"] * arguments.swap_returns]
    seeds = range(arguments.seed, arguments.seed + arguments.count)
    stock = [] if arguments.stock is None else arguments.stock or list(STOCK)
    write_words()
    with concurrent.futures.ThreadPoolExecutor(arguments.jobs) as pool:
        groups = []
        for name in arguments.targets:
            groups.append((f"{name}, random programs", RANDOM_GOAL,
                           [pool.submit(judge_random, name, seed, options) for seed in seeds]))
            # Debian 12 has no big-endian MIPS, and the sysroots no i386.
            groups += [(f"{name}, Debian's {program}", STOCK_GOAL,
                        [pool.submit(judge_stock, name, program, options)])
                       for program in stock if name not in ("mips", "i386")]
        for _, _, jobs in groups:
            for job in jobs:
                print(job.result(), flush=True)
    totals = [(total(title, [job.result() for job in jobs]), goal)
              for title, goal, jobs in groups if jobs]
    print("\nTotals", *(result for result, _ in totals), sep="\n")
    damaged = arguments.damage_stack or arguments.damage_code or arguments.swap_returns
    return any(result.counts["false"] or (result.percent < goal and not damaged)
               for result, goal in totals)


if __name__ == "__main__":
    sys.exit(main())
