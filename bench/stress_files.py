"""Reports damaged sample files, and checks that time and memory grow no faster than the samples."""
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

import harness
import made_up

HEADER_SIZE, TRAILER_SIZE = 96, 48
DAMAGED_FILES = 10000
SMALL_SESSION = 100000
BLOCKS, BLOCK_SAMPLES = 8, 25
VIEWS = ("-l", "-c", "--format=folded", "--tree")
GROWTH = 10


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
    return subprocess.run([harness.BUILD / "opreport", f"--session-dir={folder}", view], check=True,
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


def damaged_files(bench: harness.Bench) -> None:
    data = write_session(bench.dir / "intact", BLOCKS, BLOCK_SAMPLES).read_bytes()
    stacks = folded(bench.dir / "intact")
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        verdicts = pool.map(lambda seed: check_damaged(bench.dir, data, stacks, seed), range(DAMAGED_FILES))
        faults = list(filter(None, verdicts))
    for fault in faults[:20]:
        print(fault, file=sys.stderr)
    bench.at_most(f"Crashes, hangs and wrong counts in {DAMAGED_FILES} damaged files", len(faults), "", 0)


def growth(bench: harness.Bench) -> None:
    sizes = {"small": SMALL_SESSION, "large": GROWTH * SMALL_SESSION}
    # In another process, because a child's peak memory begins as its parent's.
    with concurrent.futures.ProcessPoolExecutor(1) as pool:
        for name, samples in sizes.items():
            pool.submit(write_session, bench.dir / name, samples // 2000, 2000).result()
    for view in VIEWS:
        small, large = bench.best(*(["opreport", view, f"--session-dir={name}"] for name in sizes),
                                  rounds=3, key=lambda cost: cost.cpu)
        what = f"opreport {view} at {GROWTH} times the samples"
        bench.at_most(f"{what}: time", large.cpu / small.cpu, "times", GROWTH,
                      f"{small.cpu:.2f} s to {large.cpu:.2f} s")
        bench.at_most(f"{what}: memory", large.peak / small.peak, "times", GROWTH,
                      f"{small.peak / harness.MB:.0f} MB to {large.peak / harness.MB:.0f} MB")


if __name__ == "__main__":
    sys.exit(harness.main({"damage": damaged_files, "growth": growth}, sys.argv[1:]))
