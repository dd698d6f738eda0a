"""What the system tests share: the built tools, a scratch folder and readers for reports."""
import os
import pathlib
import shutil
import subprocess
import tempfile
import unittest

SOURCE = pathlib.Path(os.environ.get("OPWALK_SOURCE", pathlib.Path(__file__).resolve().parents[2]))
BUILD = pathlib.Path(os.environ.get("OPWALK_BUILD", SOURCE / "build"))
PROGRAMS = SOURCE / "tests" / "programs"


class Case(unittest.TestCase):
    """Each test runs in its own folder, with the built tools on PATH and a home of its own."""

    def setUp(self):
        scratch = tempfile.TemporaryDirectory(prefix="opwalk-")
        self.addCleanup(scratch.cleanup)
        self.dir = pathlib.Path(scratch.name)
        (self.dir / "home").mkdir()
        self.env = dict(
            os.environ,
            PATH=f"{BUILD}:{os.environ['PATH']}",
            HOME=str(self.dir / "home"),
            OPROFILE_EVENTS_DIR=str(SOURCE / "events"),
        )
        for name in ("DEBUGINFOD_URLS", "XDG_CACHE_HOME"):
            self.env.pop(name, None)

    def run_tool(self, *argv, status=0, timeout=120, **options):
        """Runs a command and checks its exit status, unless status is None."""
        options = dict(dict(cwd=self.dir, env=self.env), **options)
        done = subprocess.run([str(word) for word in argv], capture_output=True, text=True,
                              errors="surrogateescape", timeout=timeout, **options)
        if status is not None:
            self.assertEqual(done.returncode, status, f"{argv}\n{done.stdout}\n{done.stderr}")
        return done

    def compile(self, source, *flags, output=None, compiler="gcc"):
        """Builds a file of tests/programs as distributions do: optimized, no frame pointers."""
        program = self.dir / (output or pathlib.Path(source).stem)
        self.run_tool(compiler, "-O2", "-fomit-frame-pointer", PROGRAMS / source, *flags,
                      "-o", program)
        return program

    def need(self, *programs):
        for program in programs:
            if not shutil.which(program):
                self.skipTest(f"{program} is not installed")

    def report(self, *argv):
        return self.run_tool("opreport", *argv).stdout

    def folded(self, *argv):
        """Returns {(program, outermost, ..., sampled): count}."""
        lines = self.report("--format=folded", *argv).splitlines()
        rows = (line.rsplit(" ", 1) for line in lines)
        return {tuple(stack.split(";")): int(count) for stack, count in rows}

    def health(self, *argv):
        lines = self.report("--health", *argv).splitlines()
        rows = (line.split(": ", 1) for line in lines)
        return {key: int(value) if value.isdigit() else value for key, value in rows}


def main():
    unittest.main(verbosity=2)
