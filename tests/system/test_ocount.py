"""ocount against the real kernel, beside perf stat."""
import os
import shutil
import signal
import subprocess
import unittest

import opwalk

PAGES = 3000
NOBODY = 65534
needs_root = unittest.skipIf(os.geteuid(), "counting in the kernel needs root")


def brief(text):
    return [line.split(",") for line in text.splitlines() if line]


@needs_root
class Counts(opwalk.Case):
    def setUp(self):
        super().setUp()
        self.program = self.compile("touch-pages.c", "-pthread")

    def start(self, *argv):
        process = subprocess.Popen([str(word) for word in argv], env=self.env, text=True,
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                   stderr=subprocess.PIPE)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def waiting_target(self):
        target = self.start(self.program, PAGES, 2, "wait")
        target.stdout.readline()
        tids = sorted(int(tid) for tid in os.listdir(f"/proc/{target.pid}/task"))
        return target, [tid for tid in tids if tid != target.pid]

    def count_attached(self, target, *argv):
        counter = self.start("ocount", "-b", *argv)
        self.assertIn("to stop counting", counter.stderr.readline())
        target.stdin.close()
        rows = brief(counter.communicate(timeout=60)[0])
        self.assertEqual(counter.returncode, 0)
        return rows

    def test_command_agrees_with_perf_stat(self):
        script = f"{self.program} {PAGES} 3; {self.program} {PAGES} 1"
        self.run_tool("ocount", "-bf", "ours", "-e", "page-faults", "sh", "-c", script)
        self.run_tool("perf", "stat", "-x,", "-o", "perf", "-e", "page-faults", "sh", "-c", script)
        [[name, count, percent]] = brief((self.dir / "ours").read_text())
        self.assertEqual((name, percent), ("PAGE_FAULTS", "100.00"))
        self.assertGreater(int(count), 4 * PAGES)
        self.assertAlmostEqual(int(count), int(brief((self.dir / "perf").read_text())[-1][0]),
                               delta=PAGES / 50)

    def test_kernel_and_user_fields_add_up(self):
        events = "PAGE_FAULTS,PAGE_FAULTS:0:1:0,PAGE_FAULTS:0:0:1"
        rows = brief(self.run_tool("ocount", "-b", "-e", events, self.program, PAGES, 1).stdout)
        self.assertEqual([row[0] for row in rows], events.split(","))
        both, kernel, user = (int(row[1]) for row in rows)
        self.assertEqual(both, kernel + user)
        self.assertGreater(user, PAGES)

    def test_tracepoint(self):
        done = self.run_tool("ocount", "-b", "-e", "tracepoint=sched/sched_process_fork",
                             self.program, 1, 7)
        self.assertEqual(brief(done.stdout), [["tracepoint=sched/sched_process_fork", "7", "100.00"]])

    def test_long_layout(self):
        done = self.run_tool("ocount", "-e", "faults,cs", "./touch-pages", PAGES, 1)
        self.assertRegex(done.stdout, r"^\nEvents were actively counted for [\d.]+ \w*seconds.\n"
                         rf"Event counts \(actual\) for {self.program}:\n"
                         r"\tEvent {20}Count {20}% time counted\n"
                         r"\tPAGE_FAULTS {14}\d,\d{3} {20}100.00\n\tCONTEXT_SWITCHES {9}\d+ +100.00\n$")

    def test_process_by_thread(self):
        target, workers = self.waiting_target()
        rows = self.count_attached(target, "-e", "faults", "-t", "-p", f"{target.pid},{target.pid}")
        counts = {int(row[0]): int(row[2]) for row in rows}
        self.assertEqual(sorted(int(row[0]) for row in rows), sorted([target.pid, *workers]))
        for tid in workers:
            self.assertAlmostEqual(counts[tid], PAGES, delta=30)

    def test_calls_of_one_thread_are_exact(self):
        target, workers = self.waiting_target()
        rows = self.count_attached(target, "-e", f"call=touch@{self.program}", "-r", workers[0])
        self.assertEqual(rows, [["call=touch@touch-pages", str(PAGES), "100.00"]])

    def test_intervals_are_zeroed(self):
        done = self.run_tool("ocount", "-b", "-i", "100", "-e", "faults", "sh", "-c",
                             f"{self.program} {PAGES} 1; sleep 0.5")
        rows = brief(done.stdout)
        self.assertEqual({row[0] for row in rows[::2]}, {"timestamp"})
        counts = [int(row[1]) for row in rows[1::2]]
        self.assertIn(0, counts)
        self.assertTrue(PAGES < sum(counts) < 2 * PAGES, counts)

    def test_number_of_intervals(self):
        target, _ = self.waiting_target()
        done = self.run_tool("ocount", "-i", "100:2", "-p", target.pid)
        self.assertEqual(done.stdout.count("for the specified process(es):"), 2)

    def test_interrupt_prints_the_counts(self):
        target, _ = self.waiting_target()
        counter = self.start("ocount", "-b", "-e", "major-faults", "-p", target.pid)
        counter.stderr.readline()
        counter.send_signal(signal.SIGINT)
        self.assertEqual(brief(counter.communicate()[0]), [["MAJOR_FAULTS", "0", "100.00"]])

    def test_status_is_the_commands(self):
        self.assertIn("Event counts", self.run_tool("ocount", "sh", "-c", "exit 3", status=3).stdout)
        self.run_tool("ocount", "sh", "-c", "kill -TERM $$", status=128 + signal.SIGTERM)

    def test_missing_command_keeps_earlier_counts(self):
        (self.dir / "out").write_text("earlier\n")
        done = self.run_tool("ocount", "-f", "out", "no-such-command", status=127)
        self.assertIn("no-such-command", done.stderr)
        self.assertEqual((self.dir / "out").read_text(), "earlier\n")

    def test_ordinary_user(self):
        with open("/proc/sys/kernel/perf_event_paranoid") as setting:
            level = int(setting.read())
        self.dir.chmod(0o755)
        tool = shutil.copy(opwalk.BUILD / "ocount", self.dir)
        user = dict(user=NOBODY, group=NOBODY, extra_groups=[], status=None)
        faults = self.run_tool(tool, "-b", "-e", "faults", "/bin/true", **user)
        switches = self.run_tool(tool, "-b", "-e", "cs", "/bin/true", **user)
        if level < 2:
            self.assertEqual(brief(faults.stdout)[0][0], "PAGE_FAULTS")
            return
        self.assertIn(f"perf_event_paranoid is {level}", switches.stderr)
        self.assertIn("CAP_PERFMON" if level == 2 else "CAP_SYS_ADMIN", switches.stderr)
        if level == 2:
            self.assertEqual(brief(faults.stdout)[0][0], "PAGE_FAULTS:0:0:1")


class Mistakes(opwalk.Case):
    def test_each_gets_its_cause(self):
        for argv, cause in [
            ([], "exactly one of"),
            (["-s", "true"], "exactly one of"),
            (["-c", "true"], "--separate-cpu needs"),
            (["-t", "true"], "--separate-thread needs"),
            (["-p", "12x"], "not a list of ids"),
            (["-p", "2147483647"], "no process 2147483647"),
            (["-C", "3-1"], "not a list of CPUs"),
            (["-i", "5", "true"], "at least 100"),
            (["-e", "page-fault", "true"], "Did you mean PAGE_FAULTS"),
            (["-e", "OFF_CPU", "true"], "operf --off-cpu"),
            (["-e", "call=malloc@libc", "true"], "--thread-list"),
        ]:
            with self.subTest(argv):
                self.assertIn(cause, self.run_tool("ocount", *argv, status=1).stderr)


if __name__ == "__main__":
    opwalk.main()
