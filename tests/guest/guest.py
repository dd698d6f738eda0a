"""What the guests' tests and benchmark share."""
import os
import pathlib
import subprocess

HERE = pathlib.Path(__file__).resolve().parent
TRIPLETS = {
    "armhf": "arm-linux-gnueabihf",
    "mipsel": "mipsel-linux-gnu",
    "mips64el": "mips64el-linux-gnuabi64",
    "arm64": "aarch64-linux-gnu",
    "amd64": "x86_64-linux-gnu",
}


def run(arch, folder, script, is_long=False, **settings):
    """Runs a script that must succeed, and returns what it printed. Time is counted in
    instructions, so samples land anywhere and the host's load does not matter."""
    # MIPS spends its first two seconds polling the RTC, which is slow to emulate. See also ./boot.
    shift = 1 if not arch.startswith("mips") else 3 if is_long else 2
    environment = {**os.environ, "GUEST_QEMU": f"-icount shift={shift}",
                   "GUEST_TIMEOUT": "3600" if is_long else "900",
                   "GUEST_LOG": str(folder / "console"), **settings}
    done = subprocess.run([HERE / "run", arch, folder, f"set -e\n{script}"], env=environment,
                          capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise AssertionError(f"{arch}: status {done.returncode}\n{done.stdout}{done.stderr}")
    return done.stdout


def sysroot(arch):
    return pathlib.Path(subprocess.check_output([HERE / "sysroot", arch], text=True).strip())


def read_health(path):
    rows = (line.split(": ", 1) for line in path.read_text().splitlines())
    return {key: int(value) if value.isdigit() else value for key, value in rows}


def read_folded(path):
    rows = (line.rsplit(" ", 1) for line in path.read_text().splitlines())
    return {stack: int(count) for stack, count in rows}
