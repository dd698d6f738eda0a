"""opimport on perf.data: perf's own files, and made-up ones for what perf cannot record here."""
import collections
import os
import re
import shutil
import subprocess

import opwalk
import perfdata

MIPS_PC, MIPS_SP, MIPS_RA = 0, 29, 31  # bits of the register mask


class Recorded(opwalk.Case):
    def setUp(self):
        super().setUp()
        if not shutil.which("perf") or self.run_tool("perf", "record", "true", status=None).returncode:
            self.skipTest("perf is not installed, or may not record here")

    def record(self, *options, flags=(), command=("./bare-split",)):
        self.compile("bare-split.c", *flags)
        with open(self.dir / "piped", "wb") as piped:
            subprocess.run(["perf", "record", "-q", "-N", "-F", "2000", *options, *command],
                           cwd=self.dir, env=self.env, stdout=piped, check=True)

    def perf_count(self, path="perf.data"):
        return len(self.run_tool("perf", "script", "-i", path, "-G", "-F", "tid").stdout.split())

    def callers_of_spin(self, prefix):
        callers = collections.Counter()
        for stack, count in self.folded().items():
            if stack[-1] == "spin":
                self.assertRegex(";".join(stack[1:-2]), prefix)
                callers[stack[-2]] += count
        return callers

    def check_split(self, prefix):
        callers = self.callers_of_spin(prefix)
        self.assertAlmostEqual(callers["heavy"] / callers.total(), 0.75, delta=0.15)
        self.assertGreater(callers["light"], 0)

    def test_dwarf_stacks_are_walked_to_the_entry(self):
        for options in ([], ["-z"], ["--buildid-mmap"]):
            with self.subTest(options):
                self.record("--call-graph", "dwarf", *options)
                self.run_tool("opimport", "perf.data")
                self.check_split("^_start;.*main$")
                self.assertEqual(self.health()["samples"], self.perf_count())

    def test_pipe_on_standard_input(self):
        self.record("--call-graph", "dwarf", "-o", "-")
        self.run_tool("sh", "-c", "cat piped | opimport -")
        self.check_split("^_start;.*main$")
        self.assertEqual(self.health()["samples"], self.perf_count("piped"))

    def test_frame_pointer_chain_that_stops_short_is_truncated(self):
        self.record("-g", flags=["-O0", "-fno-omit-frame-pointer"])
        self.run_tool("opimport", "perf.data")
        self.check_split(r"^\[truncated\];.*main")

    def test_several_events_without_stacks(self):
        self.record("-e", "cpu-clock,page-faults/period=1/")
        self.run_tool("opimport", "perf.data")
        health = self.health()
        self.assertEqual(health["truncated"], 0)
        self.assertGreater(health["samples (PAGE_FAULTS)"], 10)
        self.assertEqual(health["samples (TIMER)"] + health["samples (PAGE_FAULTS)"], self.perf_count())

    def test_a_rebuilt_program_gives_no_names(self):
        for options, path in (([], "perf.data"), (["-o", "-"], "piped")):
            with self.subTest(path):
                self.record(*options)
                self.compile("bare-split.c", "-Dspin=wrong")
                self.assertIn("could not be found", self.run_tool("opimport", path).stderr)
                self.assertFalse({"spin", "wrong"} & {stack[-1] for stack in self.folded()})

    def test_a_program_replaced_while_recording_gives_no_wrong_names(self):
        self.compile("bare-split.c", "-Dspin=wrong", output="other")
        self.record(command=["sh", "-c", "./bare-split; sleep 0.3; cp other bare-split; ./bare-split"])
        self.run_tool("opimport", "perf.data")
        named = sum(count for stack, count in self.folded().items() if stack[-1] == "wrong")
        self.assertLess(named, 0.75 * self.health()["samples"])
        self.assertGreater(named, 0)


class MadeUp(opwalk.Case):
    def import_bytes(self, data, *argv, status=0):
        (self.dir / "input").write_bytes(data)
        return self.run_tool("opimport", f"--root={self.dir}", *argv, "input", status=status).stderr

    def generated(self, **options):
        """A process whose code is named by a perf map: f is at 0x1000 and g at 0x1100."""
        (self.dir / "tmp").mkdir(exist_ok=True)
        (self.dir / "tmp/perf-7.map").write_text("1000 100 f\r\n1100 100 g\r\n")
        file = perfdata.File(**options)
        file.exec(7, "jit", 10)
        file.map(7, 0x1000, 0x1000, 0, "//anon", 20)
        return file

    def test_big_endian_mips_snapshot(self):
        self.need("mips-linux-gnu-gcc")
        program = self.compile("bare-split.c", "-nostdlib", "-static", "-fno-pic", "-mno-abicalls",
                               "-Wl,-emain", compiler="mips-linux-gnu-gcc")
        code = self.run_tool("mips-linux-gnu-objdump", "-d", program).stdout
        spin = int(re.search(r"(\w+) <spin>:", code)[1], 16)
        in_heavy, in_main = (int(re.search(rf"(?s)<{caller}>:.*?(\w+):\t\w+ \tjal\t\w+ <{callee}>", code)[1], 16) + 8
                             for caller, callee in (("heavy", "spin"), ("main", "heavy")))
        slot = int(re.search(r"(?s)<heavy>:.*?sw\tra,(\d+)\(sp\)", code)[1])
        file = perfdata.File("mips", ">", (perfdata.PAGE_FAULTS, perfdata.CPU_CLOCK),
                             1 << MIPS_PC | 1 << MIPS_SP | 1 << MIPS_RA)
        file.exec(7, "bare-split", 10)
        file.map(7, 0x400000, 0x1000, 0, "/bare-split", 20)
        file.sample(7, 30, [spin], event=1, regs=[spin, 0x7f000000, in_heavy],
                    stack=(bytes(slot) + file.pack("I", in_main)).ljust(256, b"\0"))
        for data in (file.as_file("I"), file.as_file("Q"), file.as_pipe()):
            self.import_bytes(data)
            [stack] = self.folded("event:TIMER")
            self.assertEqual(stack[-3:], ("main", "heavy", "spin"))

    def test_records_are_put_in_order_across_rounds(self):
        file = self.generated()
        file.sample(7, 100, [0x1010, 0x1120])
        file.sample(7, 300, [0x1010])
        file.finish_round()
        file.map(7, 0x1000, 0x1000, 0, "/absent", 200)
        file.lose(5, 250)
        file.finish_round()
        self.import_bytes(file.as_file())
        self.assertEqual({stack[2:] for stack in self.folded()}, {("g", "f"), ("/absent",)})
        self.assertEqual(self.health()["lost"], 5)

    def test_a_process_is_kept_while_any_thread_lives(self):
        file = self.generated()
        file.fork(7, 7, 30, tid=8)
        file.exit(7, 40)
        for child in range(100, 20100):
            file.fork(7, child, child * 10**6)
            file.exit(child, child * 10**6 + 1)
        file.sample(7, 10**11, [0x1010])
        self.import_bytes(file.as_file())
        self.assertEqual([stack[-1] for stack in self.folded()], ["f"])

    def test_an_unfinished_line_of_a_map_gives_no_name(self):
        file = self.generated()
        file.sample(7, 100, [0x1010])
        (self.dir / "tmp/perf-7.map").write_text("1000 100 half_a_na")
        self.assertIn("does not end in a line feed", self.import_bytes(file.as_file()))
        self.assertNotIn("half", str(self.folded()))

    def test_the_limits_of_a_map(self):
        file = self.generated()
        file.sample(7, 100, [0x1010])
        path = self.dir / "tmp/perf-7.map"

        def name(text, size=None):
            path.write_text(text)
            os.truncate(path, size or len(text))
            self.import_bytes(file.as_file())
            [stack] = self.folded()
            return None if stack[-1].startswith("anon (") else stack[-1]
        self.assertEqual(name(f"1000 100 {'n' * 2000}\n"), "n" * 1024)
        self.assertEqual([name(f"1000 {size:x} f\n") for size in (16 << 20, (16 << 20) + 1)], ["f", None])
        self.assertEqual([name("1000 100 f\n", size) for size in (1 << 20, (256 << 20) + 1)], ["f", None])
        later = [f"{0x10000 + 64 * number:x} 40 g\n" for number in range(263000)]
        self.assertEqual([name("".join(["1000 100 f\n", *later[:count]])) for count in (262000, 263000)], ["f", None])

    def test_inputs_add_up_and_no_session_is_lost(self):
        file = self.generated()
        file.sample(7, 100, [0x1010])
        self.import_bytes(file.as_file())
        self.import_bytes(file.as_file(), "input")
        self.assertIn("session:previous", self.import_bytes(file.as_file(), "input", "input"))
        self.import_bytes(file.as_file(), "--append")
        counts = [self.health(f"session:{name}")["samples"] for name in ("previous.1", "previous", "current")]
        self.assertEqual(counts, [1, 2, 4])

    def test_bad_input_names_its_cause_and_writes_nothing(self):
        empty, foreign, file = self.generated(), self.generated(machine="s390x"), self.generated()
        foreign.sample(7, 100, [0x1010])
        file.sample(7, 100, [0x1010])
        whole = file.as_file()
        cases = [(b"", "empty"), (b"some text, but no profile", "is not an OProfile session"),
                 (whole[:-60], "cut short"), (file.as_pipe()[:-4], "cut short"),
                 (whole[:48] + bytes(8) + whole[56:], "was killed"),
                 (file.as_pipe() + bytes(8), "size of 0"),
                 (file.as_pipe() + file.frame(81, b"not zstd"), "compressed records are damaged"),
                 (empty.as_file(), "no samples"), (foreign.as_file(), "s390x")]
        for data, cause in cases:
            with self.subTest(cause):
                self.assertIn(cause, self.import_bytes(data, status=1))
                self.assertFalse((self.dir / "oprofile_data").exists())
        self.assertIn("cannot walk", self.import_bytes(whole.replace(b"x86_64", b"x86_6\xf0"), status=1))
        self.import_bytes(whole)
        (self.dir / "input").rename(self.dir / "good")
        self.import_bytes(whole[:-60], "good", status=1)
        self.assertEqual([path.name for path in (self.dir / "oprofile_data/samples").iterdir()], ["current"])
        self.assertEqual(self.health()["samples"], 1)


if __name__ == "__main__":
    opwalk.main()
