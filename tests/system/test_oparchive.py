"""An archive reports as its session did, once the session and its binaries are gone."""
import resource
import shutil

import made_up
import opwalk

VIEWS = (["--format=folded"], ["-lgf"], ["-c"], ["--health"])


class Archive(made_up.Case):
    def record(self, *argv):
        done = self.run_tool("operf", *argv, status=None)
        if "perf_event_paranoid" in done.stderr and done.returncode:
            self.skipTest("this user may not record")
        self.assertEqual(done.returncode, 0, done.stderr)

    def split_program(self, *flags):
        (self.dir / "bin").mkdir(exist_ok=True)
        self.compile("bare-split.c", "-g", *flags, output="bin/app")
        self.run_tool("objcopy", "--only-keep-debug", "bin/app", "bin/app.debug")
        self.run_tool("objcopy", "--strip-all", "--add-gnu-debuglink=bin/app.debug", "bin/app")

    def check_archive(self):
        before = [self.report(*view) for view in VIEWS]
        self.run_tool("oparchive", "-o", "packed")
        for gone in ("bin", "oprofile_data", "home"):
            shutil.rmtree(self.dir / gone)
        (self.dir / "packed").rename(self.dir / "moved")
        self.assertEqual([self.report(*view, "archive:moved") for view in VIEWS], before)
        return before[1]

    def test_separate_debug_file_by_build_id(self):
        self.split_program()
        self.record("bin/app")
        self.assertIn(f"{self.dir}/bin/app.debug\n", self.run_tool("oparchive", "-l").stdout)
        self.assertRegex(self.check_archive(), r"bare-split.c:\d+ .*spin")
        self.assertTrue(list((self.dir / "moved").rglob("libc.so.6")))

    def test_separate_debug_file_by_link(self):
        self.split_program("-Wl,--build-id=none")
        self.record("bin/app")
        self.assertRegex(self.check_archive(), r"bare-split.c:\d+ .*spin")

    def test_two_builds_of_one_path(self):
        (self.dir / "bin").mkdir()
        for name in ("first", "second"):
            self.compile("bare-split.c", f"-Dspin={name}", output="bin/app")
            self.record("--append", "bin/app")
        self.assertRegex(self.check_archive(), r"(?s)(?=.*first)(?=.*second)")

    def test_oprofile_pairs_and_file_times(self):
        self.run_tool("tar", "-xzf", opwalk.SOURCE / "tests/data/oprofile-session.tar.gz")
        self.run_tool("opimport", "src")
        self.run_tool("oparchive", "--root=.", "-o", "packed")
        (self.dir / "src/demo").unlink()
        self.assertEqual(self.report("-x", "-c", "archive:packed"),
                         (self.dir / "src/expected/opreport-x-c.txt").read_text())

    def test_only_the_selected_samples_and_their_names(self):
        run = made_up.Run().add("main work k!read", 3).tally(lost=2)
        run.add("main plot", 5, program="/made-up/bin/private", pid=11).save(self)
        self.run_tool("oparchive", "-o", "packed", "tgid:10")
        self.assertEqual(self.folded("archive:packed"), {("demo", "main", "work", "read_[k]"): 3})
        self.assertEqual(self.health("archive:packed")["lost"], 2)
        self.assertEqual((self.dir / "packed").stat().st_mode & 0o77, 0)

    def test_failure_leaves_nothing_and_harms_nothing(self):
        made_up.Run().add("main").save(self)
        self.assertIn("--output-directory", self.run_tool("oparchive", status=1).stderr)
        self.assertIn("too strict", self.run_tool("oparchive", "-o", "new", "tgid:1", status=1).stderr)
        self.run_tool("oparchive", "-o", "new", status=1,
                      preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))
        self.assertFalse((self.dir / "new").exists())
        self.assertIn("not an empty", self.run_tool("oparchive", "-o", ".", status=1).stderr)
        self.assertEqual(self.health()["samples"], 1)


if __name__ == "__main__":
    opwalk.main()
