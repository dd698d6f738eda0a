"""A session that is saved, replaced or reset under a report, at each step of that report."""
import itertools
import os
import shutil

import opwalk

STORED = opwalk.SOURCE / "tests/data/session-v1"
REPORT = "--format=folded"


class Overlap(opwalk.Case):
    def setUp(self):
        super().setUp()
        self.need("gdb")
        self.session = self.dir / "oprofile_data"
        # LeakSanitizer cannot run under a debugger.
        self.env["ASAN_OPTIONS"] = self.env.get("ASAN_OPTIONS", "") + ":detect_leaks=0"
        self.fill()
        self.whole = self.report(REPORT)

    def fill(self):
        shutil.rmtree(self.session, ignore_errors=True)
        shutil.copytree(STORED, self.session, copy_function=shutil.copyfile)
        for path in (self.session, *self.session.rglob("*")):
            path.chmod(0o700)
        current = self.session / "samples/current"
        for name in ("00000002.ops", "00000003.ops"):
            shutil.copy(current / "00000001.ops", current / name)

    def outcomes(self, command):
        """What the report gives if `command` runs while it lists a directory, for each time that it does."""
        found = set()
        for skipped in itertools.count(step=3):
            self.fill()
            steps = ("catch syscall getdents64", f"ignore 1 {skipped}", f"run {REPORT} > out 2> err",
                     "delete", f"shell {command}", "continue")
            log = self.run_tool("gdb", "-nx", "-batch", "-readnever", *(f"-ex={step}" for step in steps),
                                "opreport", status=None).stdout
            if "Catchpoint 1 (call to" not in log and "Catchpoint 1 (returned" not in log:
                return found
            out, err = ((self.dir / name).read_text() for name in ("out", "err"))
            if "exited normally" in log:
                found.add(out)
            else:
                self.assertIn("exited with code 01", log)
                self.assertIn("No sample found", err)
                found.add(None)

    def test_a_save_leaves_it_whole(self):
        outcomes = self.outcomes(f"opcontrol --session-dir={self.session} --save=kept")
        self.assertEqual(outcomes - {None}, {self.whole})

    def test_a_reset_never_leaves_a_part(self):
        self.assertEqual(self.outcomes(f"opcontrol --session-dir={self.session} --reset"), {None})

    def test_the_next_session_is_not_mixed_in(self):
        following = self.report(REPORT, "session:made-up")
        outcomes = self.outcomes(f"cd {self.session}/samples && mv current previous && mv made-up current")
        self.assertEqual(outcomes, {self.whole, following})

    def test_more_sessions_than_descriptors(self):
        hosts = [self.dir / f"host{number}" for number in range(600)]
        for host in hosts:
            shutil.copytree(self.session / "samples/current", host / "samples/current", copy_function=os.link)
        health = self.run_tool("prlimit", "--nofile=512", "opreport", "--health",
                               *(f"--session-dir={host}" for host in hosts + hosts[:9])).stdout
        self.assertIn(f"samples: {600 * self.health()['samples']}", health.splitlines())


if __name__ == "__main__":
    opwalk.main()
