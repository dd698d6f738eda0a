"""Runs the fuzzer on its targets: a fixed number of seeded runs, or --seconds each."""
import argparse
import concurrent.futures
import os
import re
import shutil
import subprocess
import sys
import tempfile

import opwalk
import seeds

# The runs of a short pass: a few seconds for each target.
TARGETS = {
    "sample-file": 3000, "sample-block": 5000, "perf-data": 2000, "core": 3000, "oprofile": 500,
    "unwind": 600, "table": 1000, "machine-code": 600, "symbols": 600, "demangle": 10000,
    "generated-code": 30000, "jit-log": 30000, "event-files": 5000, "event-spec": 1000, "call-site": 2000,
    "profile-spec": 20000, "daemonrc": 3000, "control": 2000, "proc": 2000,
}
FOLDER = opwalk.BUILD / "fuzz"


def fuzz(target, seconds):
    with tempfile.TemporaryDirectory(prefix="opwalk-") as scratch:
        corpus = FOLDER / ("corpus" if seconds else "short") / target
        seeds.write(target, FOLDER / "root", corpus)
        effort = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", f"-runs={TARGETS[target]}"]
        done = subprocess.run(
            [FOLDER / "fuzzer", *effort, "-timeout=20", "-rss_limit_mb=2048", "-malloc_limit_mb=512",
             "-close_fd_mask=3", f"-artifact_prefix={FOLDER}/findings/{target}-", corpus],
            env=dict(os.environ, FUZZ_TARGET=target, FUZZ_ROOT=str(FOLDER / "root"), TMPDIR=scratch,
                     G_SLICE="always-malloc", UBSAN_OPTIONS="print_stacktrace=1"),
            capture_output=True, text=True, errors="replace")
    if done.returncode:
        findings = [line for line in done.stderr.splitlines() if not re.match(r"#\d+\t|\tNEW_FUNC|INFO", line)]
        print(f"{target}: FAILED", *findings[:60], sep="\n", flush=True)
    else:
        edges, runs, took = re.search(r"(?s)DONE\s+cov: (\d+).*Done (\d+) runs in (\d+)", done.stderr).groups()
        print(f"{target}: ok, {runs} runs reached {edges} edges in {took} s", flush=True)
    return done.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=" ".join(TARGETS))
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"there is no target {unknown.pop()}. Choose from: {' '.join(TARGETS)}")
    shutil.rmtree(FOLDER / "short", ignore_errors=True)
    (FOLDER / "findings").mkdir(exist_ok=True)
    seeds.fill_root(FOLDER / "root")
    with concurrent.futures.ThreadPoolExecutor(options.jobs) as pool:
        passed = list(pool.map(lambda target: fuzz(target, options.seconds), options.targets or TARGETS))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
