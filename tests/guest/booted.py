"""A test case that boots one guest, and checks of the stacks of tests/programs/board-work.c."""
import collections
import os
import pathlib
import re
import shutil
import subprocess
import tempfile
import unittest

import guest
import measured
import opwalk

CAPTURES = ("hook", "snapshot")
START = r"_?_start;.*\bmain;repeat"
COMPUTE = "compute(;sized(;leaf)?)?"
SYSTEM_CALL = "(;[^;]*libc[^;]*)?"  # Thumb code makes them in a helper
# Unlike cp, tar leaves out the socket, which the shared folder cannot hold.
PRELUDE = "copy_session() { mkdir $2; tar c -C $1 . | tar x -C $2; }\n"


class Guest:
    """Runs `script` once on `arch`, if GUESTS lists that, in a folder with `programs`."""
    programs = {"work": "board-work.c"}
    flags = ()
    settings = {}
    boots = 0

    @classmethod
    def setUpClass(cls):
        compiler = f"{guest.TRIPLETS[cls.arch]}-gcc"
        if cls.arch not in os.environ.get("GUESTS", cls.arch).split():
            raise unittest.SkipTest(f"{cls.arch} is not in GUESTS")
        if not shutil.which(compiler):
            raise unittest.SkipTest(f"{compiler} is not installed")
        scratch = tempfile.TemporaryDirectory(prefix="opwalk-guest-")
        cls.addClassCleanup(scratch.cleanup)
        cls.shared = pathlib.Path(scratch.name)
        for name, source in cls.programs.items():
            subprocess.run([compiler, "-O2", "-fomit-frame-pointer", "-pthread", *cls.flags,
                            opwalk.PROGRAMS / source, "-o", cls.shared / name], check=True)
        guest.run(cls.arch, cls.shared, PRELUDE + cls.script, **cls.settings)
        cls.boots += 1

    def start_over(self):
        """The tests of a class share their repeats, since each takes a boot."""
        if self.boots <= measured.REPEATS:
            self.setUpClass()
        super().start_over()

    def read(self, name):
        return (self.shared / name).read_text(errors="replace")

    def stacks(self, name, program="work"):
        """Those in NAME.folded of the programs that match, without the program."""
        stacks = collections.Counter()
        for line, count in guest.read_folded(self.shared / f"{name}.folded").items():
            first, _, stack = line.partition(";")
            if re.fullmatch(program, first):
                stacks[stack] += count
        return stacks

    def report_on_host(self, session, name, *specification):
        """Leaves NAME.folded."""
        root, libraries = self.dir / name, f"lib/{guest.TRIPLETS[self.arch]}"
        shutil.copytree(guest.sysroot(self.arch) / libraries, root / "sysroot" / libraries, True)
        (root / "mnt").mkdir()
        shutil.copy(self.shared / "work", root / "mnt")
        self.run_tool("opreport", f"--session-dir={self.shared / session}", f"--root={root}",
                      "--format=folded", "-o", self.shared / f"{name}.folded", *specification)

    def check_place(self, name, marker, pattern, least=20, most_cut=1):
        """The stacks with `marker` match, with any kernel frames on top, or are marked as cut."""
        stacks = {stack: count for stack, count in self.stacks(name).items()
                  if re.search(marker, stack)}
        cut = {stack: count for stack, count in stacks.items() if stack.startswith("[truncated]")}
        right = re.compile(pattern + r"(;[^;]*_\[k\])*")
        self.assertEqual([stack for stack in stacks.keys() - cut if not right.fullmatch(stack)], [])
        self.assertGreaterEqual(sum(stacks.values()), least, self.stacks(name))
        self.assertLessEqual(sum(cut.values()), most_cut, cut)

    def check_user_stacks(self, name, least=20):
        self.check_place(name, "main;repeat;compute", f"{START};{COMPUTE}", least)
        # Snapshots stop at an untouched page until the daemon has seen one do so. There is one in
        # compute(), and on arm64 in a signal's frame.
        most_cut = 1 if "hook" in name else 24
        self.check_place(name, "handler;compute", f"{START};interrupt;.*;handler;{COMPUTE}", least,
                         min(most_cut, 8) if self.arch == "arm64" else 1)
        self.check_place(name, "worker;repeat;compute", rf".*;worker;repeat;{COMPUTE}", least)
        cut = r"^\[truncated\];(repeat|compute|sized|leaf)\b"
        self.check_place(name, cut + "(?!.*page_fault)", "", 0, most_cut)
        # Without BTF the hook takes snapshots in the kernel, so also in the fault on that page.
        self.check_place(name, cut + ".*page_fault", "", 0, 8)

    def check_kernel_stacks(self, name):
        """The kernel's unwinders skip a caller in a prologue, so its frames only pick the stacks."""
        self.check_place(name, "vfs_read.*(urandom_read_iter|get_random_bytes_user)",
                         rf"{START};use_kernel;\w*read{SYSTEM_CALL}")
        self.check_place(name, "use_pages;.*handle_mm_fault", f"{START};use_pages", least=10)
        self.check_place(name, "use_module.*;v9fs_.*;p9_client_",
                         rf"{START};use_module(;\w+)+{SYSTEM_CALL}", least=5)
