"""Reports damaged sample files, and checks that time and memory grow no faster than the samples."""
import argparse
import collections
import concurrent.futures
import os
import pathlib
import random
import struct
import subprocess
import sys
import tempfile
from typing import Iterator, NamedTuple

import made_up
import opwalk

HEADER_SIZE, TRAILER_SIZE = 96, 16
BLOCKS, BLOCK_SAMPLES = 8, 25
VIEWS = ("-l", "-c", "--format=folded", "--tree")
GROWTH = 10
NOISE = 1.25  # what timing on a busy machine may add to linear growth


class Tools:
    """What made_up.Run.save() asks of a test case."""

    @staticmethod
    def run_tool(*argv: object, input: str) -> None:
        subprocess.run([str(word) for word in argv], input=input, text=True, check=True)


class Block(NamedTuple):
    start: int
    end: int


def random_stacks(noise: random.Random) -> Iterator[str]:
    """Walks down a fixed call graph, so that stacks share their outer frames but seldom all."""
    while True:
        function, frames = 0, ["main"]
        for _ in range(noise.randrange(5, 30)):
            function = (function * 31 + int(noise.expovariate(1.5)) + 1) % 5000
            frames.append(f"f{function}")
        yield " ".join(frames)


def write_session(folder: pathlib.Path, blocks: int, block_samples: int) -> pathlib.Path:
    """Block N is the Nth second."""
    run, stacks = made_up.Run(), random_stacks(random.Random(1))
    for block in range(blocks):
        for i in range(block_samples):
            run.add(next(stacks), at=block + i / block_samples)
        run.flush()
    run.save(Tools, directory=str(folder))
    return next(folder.glob("samples/current/*.ops"))


def find_blocks(data: bytes) -> list[Block]:
    blocks, at = [], 0
    while at < len(data):
        catalog, samples = struct.unpack_from("<64xI12xI", data, at)
        blocks.append(Block(at, at + HEADER_SIZE + catalog + samples + TRAILER_SIZE))
        at = blocks[-1].end
    return blocks


def damage(data: bytes, blocks: list[Block], noise: random.Random) -> tuple[bytes, int, int]:
    """Returns the damaged file, how many samples it can tell of, and how many must be intact."""
    total = BLOCKS * BLOCK_SAMPLES
    kind = noise.choice(("flip", "zero", "noise", "delete", "insert", "cut"))
    size = 1 if kind == "flip" else noise.choice((1, 8, 100, 512, 4096))
    # The block of names at the end keeps the count, unless the file is cut.
    at = noise.randrange(blocks[-1].start - size) if kind != "cut" else noise.randrange(blocks[0].end, len(data))
    if kind == "cut":
        seen = sum(block.start + HEADER_SIZE <= at for block in blocks[:BLOCKS])
        return data[:at], seen * BLOCK_SAMPLES, sum(block.end <= at for block in blocks[:BLOCKS]) * BLOCK_SAMPLES
    removed = 0 if kind == "insert" else size
    added = {"flip": bytes([data[at] ^ 1 << noise.randrange(8)]), "zero": bytes(size), "delete": b""}
    hit = sum(block.start < at + max(removed, 1) and at < block.end for block in blocks[:BLOCKS])
    return (data[:at] + added.get(kind, noise.randbytes(size)) + data[at + removed:], total,
            total - hit * BLOCK_SAMPLES)


def report(folder: pathlib.Path, view: str) -> str:
    return subprocess.run([opwalk.BUILD / "opreport", f"--session-dir={folder}", view], check=True,
                          capture_output=True, text=True, timeout=20).stdout


def folded(folder: pathlib.Path) -> collections.Counter[str]:
    rows = (line.rsplit(" ", 1) for line in report(folder, "--format=folded").splitlines())
    return collections.Counter({stack: int(count) for stack, count in rows})


def check_damaged(scratch: pathlib.Path, data: bytes, stacks: collections.Counter[str], seed: int) -> str:
    """Returns what is wrong, or ""."""
    blocks = find_blocks(data)
    damaged, known, intact = damage(data, blocks, random.Random(seed))
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        folder = pathlib.Path(name)
        (folder / "samples/current").mkdir(parents=True)
        (folder / "samples/current/1.ops").write_bytes(damaged)
        try:
            health = dict(line.split(": ", 1) for line in report(folder, "--health").splitlines())
            samples, lost = int(health["samples"]), int(health["lost"])
            shown = folded(folder)
        except subprocess.SubprocessError as error:
            return f"seed {seed}: {error}"
    if samples + lost != known or samples < intact or shown.total() != samples:
        return f"seed {seed}: {samples} reported, {shown.total()} shown and {lost} lost of {known}"
    if damaged.endswith(data[blocks[-1].start:]) and shown - stacks:
        return f"seed {seed}: stacks that were never recorded"
    return ""


def stress_damage(scratch: pathlib.Path, files: int, jobs: int) -> bool:
    data = write_session(scratch / "intact", BLOCKS, BLOCK_SAMPLES).read_bytes()
    stacks = folded(scratch / "intact")
    with concurrent.futures.ThreadPoolExecutor(jobs) as pool:
        faults = list(filter(None, pool.map(lambda seed: check_damaged(scratch, data, stacks, seed), range(files))))
    print(*faults[:20], f"damaged files: {files}, with a crash, hang or wrong count: {len(faults)}", sep="\n")
    return not faults


def cost(folder: pathlib.Path, view: str) -> tuple[float, float]:
    """The least CPU seconds of three runs, and peak megabytes."""
    runs = []
    for _ in range(3):
        # A child of ours would begin with our own peak.
        done = subprocess.run(["/usr/bin/time", "-f", "%U %S %M", opwalk.BUILD / "opreport", view,
                               f"--session-dir={folder}"], stdout=subprocess.DEVNULL,
                              stderr=subprocess.PIPE, text=True, check=True)
        user, system, kilobytes = map(float, done.stderr.split()[-3:])
        runs.append((user + system, kilobytes / 1024))
    return min(runs)


def stress_growth(scratch: pathlib.Path, samples: int) -> bool:
    small, large = scratch / "small", scratch / "large"
    write_session(small, samples // 2000, 2000)
    write_session(large, GROWTH * samples // 2000, 2000)
    is_linear = True
    for view in VIEWS:
        (seconds, memory), (more_seconds, more_memory) = cost(small, view), cost(large, view)
        # time(1) counts in hundredths of a second.
        fits = more_seconds <= (seconds + 0.01) * GROWTH * NOISE and more_memory <= memory * GROWTH
        print(f"opreport {view}: {samples} samples {seconds:.2f} s, {memory:.0f} MB; {GROWTH} times as many "
              f"{more_seconds:.2f} s, {more_memory:.0f} MB: {'linear' if fits else 'MORE THAN LINEAR'}")
        is_linear &= fits
    return is_linear


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10000, help="how many damaged files")
    parser.add_argument("--samples", type=int, default=100000, help="of the smaller session; 0 skips it")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="opwalk-") as name:
        passed = [stress_damage(pathlib.Path(name), options.files, options.jobs),
                  not options.samples or stress_growth(pathlib.Path(name), options.samples)]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
