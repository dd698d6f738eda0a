"""Events other than CPU time, recorded with their stacks."""
import re
import time

import opwalk
import recording
from recording import CUT, samples


class Events(recording.Case):
    def setUp(self):
        super().setUp()
        self.program = self.compile("causes.c", "-pthread", "-Wl,-z,now")

    def each_capture(self, check):
        """A snapshot takes 64 KiB of its ring, and these events come in bursts."""
        run_tool = self.run_tool
        self.run_tool = lambda *argv, **options: run_tool(
            *argv[:1], *["--cpu-buffer-size=262144"] * ("--capture=snapshot" in argv), *argv[1:], **options)
        super().each_capture(check)

    def by_caller(self, stacks, *frames):
        return [samples(stacks, "main", caller, *frames) for caller in ("often", "seldom")]

    def test_calls_are_counted_exactly_by_caller(self):
        def check(capture):
            self.run_tool("operf", capture, "-e", "call=counted@./causes:1", "sh", "-c", "./causes call; ./causes call")
            stacks = self.folded()
            self.assertEqual(self.by_caller(stacks, "call", "counted"), [600, 200])
            self.assertEqual({stack[-1] for stack in stacks}, {"counted"})
            self.run_tool("operf", capture, "-e", "call=counted@./causes:10", "taskset", "1", "./causes", "call")
            self.assertEqual(self.by_caller(self.folded(), "call", "counted"), [30, 10])
        self.each_capture(check)

    def test_calls_outside_the_scope_are_left_out(self):
        other = self.start("sh")

        def check(capture):
            operf = self.start_operf(capture, "--cpu-buffer-size=262144", "-e", "call=counted@./causes:1", "sh", "-c", "read line; ./causes call")
            print("./causes call", file=other.stdin, flush=True)
            other.stdout.readline()
            self.release(operf)
            self.assertEqual(self.health()["samples"], 400)
        self.each_capture(check)

    def test_page_faults_are_exact(self):
        def check(capture):
            self.run_tool("operf", capture, "-e", "PAGE_FAULTS:1", self.program, "fault")
            stacks = {stack: count for stack, count in self.folded().items() if stack[-1] == "fault"}
            self.assertEqual(self.by_caller(stacks, "fault"), [300, 100])
            health = self.health()
            self.assertEqual(health["samples"] + health["lost"], health["total (PAGE_FAULTS)"])
        self.each_capture(check)

    def test_a_tracepoints_stack_starts_at_its_site(self):
        def check(capture):
            self.run_tool("operf", capture, "-e", "tracepoint=syscalls/sys_enter_getppid:1", self.program, "ask")
            stacks = self.folded()
            self.assertEqual(self.by_caller(stacks, "ask", "syscall"), [300, 100])
            self.assertFalse([stack for stack in stacks if re.search("perf_|bpf_|traceiter", str(stack))])
            self.assertEqual(self.health()["samples"], 400)
        self.each_capture(check)

    def test_context_switches(self):
        def check(capture):
            self.run_tool("operf", capture, "-e", "CONTEXT_SWITCHES", self.program, "nap")
            stacks = self.folded()
            for count, naps in zip(self.by_caller(stacks, "nap"), (300, 100)):
                self.assertAlmostEqual(count, naps, delta=naps / 10)
            self.assertFalse([stack for stack in stacks if "nap" in stack and "schedule" not in stack[-1]])
        self.each_capture(check)

    def test_several_events_share_a_session(self):
        def check(capture):
            self.run_tool("operf", capture, "-e", "TIMER,PAGE_FAULTS:1", "-e", "tracepoint=syscalls/sys_enter_getppid",
                          self.program, "fault", "ask", "spin")
            self.assertGreaterEqual(self.by_caller(self.folded("event:PAGE_FAULTS"), "fault")[0], 300)
            self.assertEqual(self.by_caller(self.folded("event:tracepoint=syscalls/sys_enter_getppid"), "ask"), [300, 100])
            self.assert_about(self.by_caller(self.folded("event:TIMER"), "spin")[0], 300)
        self.each_capture(check)

    def test_the_kernel_and_user_fields_are_honoured(self):
        command = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=300000"]

        def check(capture):
            for fields, in_kernel in (("1:0", True), ("0:1", False)):
                self.run_tool("operf", capture, "-e", f"TIMER:200000:0:{fields}", *command)
                self.assertEqual({stack[-1].endswith("_[k]") for stack in self.folded()}, {in_kernel})
        self.each_capture(check)

    def test_another_counter_sees_the_same_counts(self):
        self.need("perf")
        event = "tracepoint=syscalls/sys_enter_getppid"
        output = self.run_tool("operf", "-e", f"{event},PAGE_FAULTS", "ocount", "-b", "-e", event, self.program, "ask").stdout
        self.assertRegex(output, r"getppid[^,]*,400,")

        def faults(*prefix):
            return int(self.run_tool(*prefix, "perf", "stat", "-x,", "-e", "page-faults", self.program, "fault").stderr
                       .split(",,page-faults")[0].split()[-1])
        self.assertAlmostEqual(faults("operf", "-e", "PAGE_FAULTS"), faults(), delta=10)

    def test_cpu_and_waiting_add_up_to_wall_time(self):
        def check(capture):
            wall = int(self.run_tool("operf", capture, "--off-cpu", "-F", "4000", self.program, "spin", "nap", "spin").stdout)
            waits, cpu = self.folded("event:OFF_CPU"), self.folded("event:TIMER")
            self.assertAlmostEqual((samples(waits, "main") + samples(cpu, "main") * 250) / wall, 1, delta=0.05)
            self.assertGreater(samples(waits, "often", "nap"), 300 * 500 * 0.95)
            self.assertFalse(samples(waits, CUT) > 0.01 * wall)
        self.each_capture(check)

    def test_a_thread_that_is_still_asleep_at_the_end_counts(self):
        def check(capture):
            target = self.start_waiting("sh", "-c", "echo ready; read line; exec sleep 100")
            operf = self.start_operf(capture, "--off-cpu", "--pid", target.pid)
            start = time.monotonic()
            print(file=target.stdin, flush=True)
            time.sleep(0.6)
            operf.terminate()
            wall = (time.monotonic() - start) * 1e6
            self.assertEqual(operf.wait(30), 0)
            self.assertAlmostEqual(samples(self.folded("event:OFF_CPU"), "sleep") / wall, 1, delta=0.08)
        self.each_capture(check)


if __name__ == "__main__":
    opwalk.main()
