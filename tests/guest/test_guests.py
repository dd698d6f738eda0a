"""Whole-machine sessions on Debian's kernels under QEMU. Each class boots one guest."""
import os
import pathlib
import re
import shutil
import subprocess
import tempfile
import unittest

import guest
import opwalk

START = r"_?_start;.*\bmain;repeat"
COMPUTE = "compute(;sized(;leaf)?)?"
# The kernel's own unwinder may stop short, and in the kernel MIPS does not know alloca's register.
KNOWN_GAPS = r"\[missing-kernel-frames\]|^\[truncated\];sized;.*_\[k\]$"
CAPTURES = ("hook", "snapshot")
SESSION = """
record() {
    name=$1
    shift
    opcontrol --session-dir=/tmp/$name "$@" --start
    ./work 0.1
    opcontrol --session-dir=/tmp/$name --stop
    opreport --session-dir=/tmp/$name -c >$name.callgraph
    opreport --session-dir=/tmp/$name --format=folded >$name.folded
    opreport --session-dir=/tmp/$name --health >$name.health
    opcontrol --session-dir=/tmp/$name --shutdown
}
"""


class Guest:
    """Runs `script` once, in a folder with the program `work`."""
    flags = ()
    settings = {}

    @classmethod
    def setUpClass(cls):
        compiler = f"{guest.TRIPLETS[cls.arch]}-gcc"
        if not shutil.which(compiler):
            raise unittest.SkipTest(f"{compiler} is not installed")
        scratch = tempfile.TemporaryDirectory(prefix="opwalk-guest-")
        cls.addClassCleanup(scratch.cleanup)
        cls.shared = pathlib.Path(scratch.name)
        subprocess.run([compiler, "-O2", "-fomit-frame-pointer", "-pthread", *cls.flags,
                        opwalk.PROGRAMS / "board-work.c", "-o", cls.shared / "work"], check=True)
        guest.run(cls.arch, cls.shared, cls.script, **cls.settings)

    def stacks(self, name, program="work"):
        folded = guest.read_folded(self.shared / f"{name}.folded")
        return {stack.removeprefix(f"{program};"): count for stack, count in folded.items()
                if stack.startswith(f"{program};")}

    def report_on_host(self, session, name):
        root, libraries = self.dir / name, f"lib/{guest.TRIPLETS[self.arch]}"
        shutil.copytree(guest.sysroot(self.arch) / libraries, root / "sysroot" / libraries, True)
        (root / "mnt").mkdir()
        shutil.copy(self.shared / "work", root / "mnt")
        self.run_tool("opreport", f"--session-dir={self.shared / session}", f"--root={root}",
                      "--format=folded", "-o", self.shared / f"{name}.folded")

    def check_place(self, name, marker, pattern, least=20):
        """Nearly all stacks through `marker` match, and the others are marked as truncated."""
        stacks = {stack: count for stack, count in self.stacks(name).items()
                  if re.search(marker, stack) and not re.search(KNOWN_GAPS, stack)}
        # An interrupt may come on top of any of them.
        right = re.compile(pattern + r"(;[^;]*_\[k\])*")
        wrong = {stack: count for stack, count in stacks.items() if not right.fullmatch(stack)}
        self.assertGreaterEqual(sum(stacks.values()), least, self.stacks(name))
        self.assertEqual([stack for stack in wrong if not stack.startswith("[truncated]")], [])
        self.assertLessEqual(sum(wrong.values()), 1 + 0.03 * sum(stacks.values()), wrong)

    def check_user_stacks(self, name):
        self.check_place(name, "main;repeat;compute|^.truncated.;(repeat;)?(compute|sized|leaf)",
                         f"{START};{COMPUTE}")
        self.check_place(name, "handler;compute", f"{START};interrupt;.*;handler;{COMPUTE}")
        self.check_place(name, "worker;repeat;compute", rf"(?!.trunc).*;worker;repeat;{COMPUTE}")


class Machine(Guest):
    script = SESSION + """
record hook --capture=hook
record snapshot --capture=snapshot
cp -r /tmp/hook hook
"""

    def test_capture_is_the_one_chosen(self):
        for name in CAPTURES:
            health = guest.read_health(self.shared / f"{name}.health")
            self.assertEqual(health["capture"], name)
            # A small ring holds 16 snapshots, and a few are lost while the daemon starts.
            self.assertLess(health["lost"], health["samples"] / 20, health)
            self.assertGreater(health["samples"], 300)

    def test_user_stacks_by_the_hook(self):
        self.check_user_stacks("hook")

    def test_user_stacks_by_snapshots(self):
        self.check_user_stacks("snapshot")

    def test_kernel_frames_join_the_user_stack(self):
        for name in CAPTURES:
            self.check_place(name, "urandom_read_iter|get_random_bytes_user",
                             rf"{START};use_kernel;\w*read;(.*;)?vfs_read_\[k\]")

    def test_module_frames_are_named(self):
        for name in CAPTURES:
            self.check_place(name, "use_module.*;p9_client_",
                             rf"{START};use_module;.*;v9fs_\w+_\[k\]", least=5)

    def test_call_graph(self):
        for name in CAPTURES:
            self.assertRegex((self.shared / f"{name}.callgraph").read_text(),
                             r"(?m)^  .* sized\n\d+ .* leaf\n  .* leaf \[self\]$")

    def test_kernel_is_unharmed(self):
        self.assertNotRegex((self.shared / "console").read_text(errors="replace"),
                            "WARNING:|Oops|BUG:|Unhandled")

    def test_report_on_the_host(self):
        self.report_on_host("hook", "host")
        self.check_user_stacks("host")
        # The host may have debug files that name more of libc.
        self.assertEqual(self.kernel_parts("host"), self.kernel_parts("hook"))

    def kernel_parts(self, name):
        return sorted((stack.count(";"), re.findall(r"[^;]*_\[k\]", stack))
                      for stack, count in self.stacks(name).items() for _ in range(count))


class SmallBoard(Guest):
    """Only records, in 64 MB. On ARM it counts the emulated PMU's cycles."""
    settings = {"GUEST_MEMORY": "64", "GUEST_PMU": "1", "GUEST_REPORTS": "no"}
    script = """
for name in hook snapshot; do
    opcontrol --session-dir=/tmp/$name --capture=$name --start
    ./work 0.1
    opcontrol --session-dir=/tmp/$name --dump
    daemon=/proc/$(pidof oprofiled)
    cat $daemon/status $daemon/maps $daemon/fdinfo/* >$name.memory
    opcontrol --session-dir=/tmp/$name --shutdown
    cp -r /tmp/$name $name
    rm -r /tmp/$name
done
"""

    def test_recorder_fits_in_16_mb(self):
        for name in CAPTURES:
            # Pages of the rings and maps that the daemon has touched are counted twice.
            facts = (self.shared / f"{name}.memory").read_text()
            peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", facts)[1])
            rings = sum(int(end, 16) - int(start, 16)
                        for start, end in re.findall(r"(?m)^(\w+)-(\w+) .*perf_event", facts))
            maps = sum(map(int, re.findall(r"memlock:\s*(\d+)", facts)))
            print(f"{name}: {peak >> 10} KiB resident, {rings >> 10} in rings, {maps >> 10} in BPF")
            self.assertGreater(rings, 0)
            self.assertLess(peak + rings + maps, 16 << 20)

    def test_report_on_the_host(self):
        for name in CAPTURES:
            self.report_on_host(name, name)
            self.check_user_stacks(name)
            health = self.health(f"--session-dir={self.shared / name}")
            self.assertGreater(health[f"samples ({self.event})"], 300, health)


class SmallArmhf(SmallBoard, opwalk.Case):
    arch, event = "armhf", "CPU_CYCLES"


class SmallMipsel(SmallBoard, opwalk.Case):
    arch, event = "mipsel", "TIMER"


class Armhf(Machine, opwalk.Case):
    arch = "armhf"


class Mipsel(Machine, opwalk.Case):
    arch = "mipsel"


class Mips64el(Machine, opwalk.Case):
    arch = "mips64el"


class Arm64(Machine, opwalk.Case):
    arch = "arm64"
    flags = ("-mbranch-protection=standard",)
    settings = {"GUEST_QEMU": "-icount shift=1 -cpu max,pauth-impdef=on,sve=off"}


class Amd64(Machine, opwalk.Case):
    arch = "amd64"


def load_tests(loader, tests, _):
    """GUESTS chooses the architectures."""
    chosen = os.environ.get("GUESTS", " ".join(guest.TRIPLETS)).split()
    return loader.suiteClass(suite for suite in tests
                             if all(getattr(test, "arch", None) in chosen for test in suite))


if __name__ == "__main__":
    opwalk.main()
