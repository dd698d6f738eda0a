"""Processes, threads and libraries that come and go, and the scopes that hold them."""
import json
import os
import signal
import time

import opwalk
import recording
from recording import CUT, samples


class Lives(recording.Case):
    def setUp(self):
        super().setUp()
        self.program = self.compile("lives.c", "-pthread")


class Processes(Lives):
    def test_short_lives_get_samples_worth_their_time(self):
        for kind, work in (("forks", 300), ("execs", 0)):
            used = int(self.run_tool("operf", "-F", "2000", self.program, kind, 2000, work).stdout)
            self.assertAlmostEqual(self.health()["samples"] * 500 / used, 1, delta=0.1)
            self.assertEqual(self.health()["lost"], 0)
            self.assert_whole()

    def test_workers_that_fork_or_exec(self):
        for kind in ("forks", "execs"):
            def check(capture, kind=kind):
                self.run_tool("operf", capture, self.program, kind, 80, 5000)
                stacks = self.folded()
                self.assertGreater(samples(stacks, "worker", "spin"), 250)
                self.assertEqual(samples(stacks, "worker", "spin"), samples(stacks, "spin"))
                self.assert_whole()
            self.each_capture(check)

    def test_later_samples_belong_to_the_new_program(self):
        """Both programs lie at the same addresses."""
        launcher = self.compile("lives.c", "-static", "-pthread")
        other = self.compile(opwalk.SOURCE / "examples" / "split.c", "-static")

        def check(capture):
            self.run_tool("operf", capture, launcher, "launch", other, "0.6")
            stacks = self.folded()
            self.assert_split({stack: count for stack, count in stacks.items() if stack[0] == "split"})
            self.assert_about(samples(stacks, "worker", "spin"), 100)
            self.assertEqual({stack[0] for stack in stacks if "worker" in stack}, {"lives"})
        self.each_capture(check)

    def attach(self, capture, target):
        operf = self.start_operf(capture, "--pid", target.pid)
        self.release(target)
        self.assertEqual(operf.wait(30), 0)

    def test_a_program_that_is_renamed_before_its_first_sample(self):
        target = self.start_waiting(self.program, "later", "work", 100000)
        operf = self.start_operf("--pid", target.pid)
        time.sleep(0.02)
        self.program.rename(self.dir / "renamed")
        self.release(target)
        self.assertEqual(operf.wait(30), 0)
        self.assert_about(samples(self.folded(), "work", "worker", "spin"), 100)

    def test_threads_outlive_the_main_one(self):
        def check(capture):
            self.run_tool("operf", capture, self.program, "orphan")
            self.assertGreater(samples(self.folded(), "survivor", "worker", "spin"), 150)
            self.attach(capture, self.start_waiting(self.program, "orphan", "wait"))
            self.assertGreater(samples(self.folded(), "survivor", "worker", "spin"), 150)
            self.assert_whole()
        self.each_capture(check)

    def test_every_thread_is_seen_once(self):
        """With snapshots a thread leaves part of a period unused on each CPU, so periods are short."""
        def check(capture):
            target = self.start_waiting(self.program, "crowd")
            threads = f"/proc/{target.pid}/task"
            operf = self.start_operf(capture, "-F", "5000", "--cpu-buffer-size=262144", "--pid", target.pid)
            recording.wait_until(lambda: len(os.listdir(threads)) == 201)
            self.release(target)
            self.assertEqual(operf.wait(30), 0)
            profile = json.loads(self.run_tool("opreport", "--format=json").stdout)
            self.assertGreaterEqual(len(profile["threads"]), 200)
            self.assertAlmostEqual(samples(self.folded(), "member", "worker", "spin") / 3000, 1, delta=0.15,
                                   msg=self.health())
        self.each_capture(check)


class Scopes(Lives):
    def test_a_process_means_its_descendants_and_no_others(self):
        self.start(self.split(), "100")

        def check(capture):
            target = self.start_waiting("sh", "-c", f"{self.program} later execs 4 50000; true")
            operf = self.start_operf(capture, "--pid", target.pid)
            self.release(target)
            self.assertEqual(operf.wait(30), 0)
            stacks = self.folded()
            self.assert_about(samples(stacks, "worker", "spin"), 200)
            self.assertFalse(samples(stacks, "split"))
        self.each_capture(check)

    def test_strangers_born_in_between_stay_out_and_no_child_is_missed(self):
        stranger = self.compile("lives.c", "-pthread", output="stranger")
        self.start(stranger, "forks", 1000000, 100)
        self.run_tool("operf", "-e", "TIMER:250000,call=worker@./lives", self.program, "forks", 3000, 0)
        self.assertEqual({stack[0] for stack in self.folded("event:TIMER")}, {"lives"})
        self.assertEqual(sum(count for key, count in self.health().items() if key.startswith("samples (call=")), 3000)

    def test_a_cgroup_means_those_in_and_below_it(self):
        cgroup = self.make_cgroup()
        self.start(self.split(), "100")

        def check(capture):
            target = self.start_waiting(self.program, "later", "execs", 4, 50000)
            operf = self.start_operf(capture, "--cgroup", cgroup)
            (cgroup / "inner" / "cgroup.procs").write_text(str(target.pid))
            self.release(target)
            operf.terminate()
            self.assertEqual(operf.wait(30), 0)
            stacks = self.folded()
            self.assert_about(samples(stacks, "worker", "spin"), 200)
            self.assertFalse(samples(stacks, "split"))
            self.assert_whole()
        self.each_capture(check)

    def test_pids_are_as_the_user_sees_them(self):
        unshare = ["unshare", "--pid", "--fork", "--mount-proc"]
        work = f"{self.program} work 100000 & echo $!; wait"

        def check(capture):
            inner = self.run_tool(*unshare, "operf", capture, "sh", "-c", work).stdout.strip()
            self.assertLess(int(inner), 20)
            self.assertGreater(samples(self.folded(f"tgid:{inner}"), "work", "worker", "spin"), 60)
            inner = self.run_tool("operf", capture, *unshare, "sh", "-c", work).stdout.strip()
            self.assertGreater(samples(self.folded(), "work", "worker", "spin"), 60)
            self.run_tool("opreport", f"tgid:{inner}", status=1)
        self.each_capture(check)


class Crowded(Lives):
    """The recorder is stopped as soon as it samples, before it has read most of 500 processes."""

    def record(self, capture, command):
        target = self.start_waiting("sh", "-c", f"for i in $(seq 500); do sleep 100 >&- 2>&- & done; {command}",
                                    start_new_session=True)
        try:
            # One that is still in its exec would rightly lose samples.
            recording.wait_until(lambda: self.run_tool("sh", "-c", "cat /proc/[0-9]*/stat", status=None).stdout
                                 .count(f" (sleep) S {target.pid} ") == 500)
            operf = self.start_operf(capture, "--cpu-buffer-size=262144", "--pid", target.pid)
            operf.send_signal(signal.SIGSTOP)
            print(file=target.stdin, flush=True)
            target.stdout.readline()
            operf.terminate()
            operf.send_signal(signal.SIGCONT)
            self.assertEqual(operf.wait(30), 0)
        finally:
            os.killpg(target.pid, signal.SIGKILL)

    def test_a_process_that_is_read_late_keeps_its_samples(self):
        def check(capture):
            self.record(capture, "echo ready; read line; while [ $((i += 1)) -lt 50000 ]; do :; done; echo done; read line")
            self.assertEqual(self.health()["lost"], 0)
            self.assertGreater(self.health()["samples"], 20)
            self.assert_whole(share=0.9)
        self.each_capture(check)

    def test_samples_before_an_exec_do_not_get_the_later_programs_names(self):
        """Both programs lie at the same addresses."""
        launcher = self.compile("lives.c", "-static", "-pthread")
        other = self.compile("lives.c", "-static", "-pthread", "-Dworker=wrong", output="other")

        def check(capture):
            self.record(capture, f"exec {launcher} later launch {other} later")
            health = self.health()
            self.assertGreater(health["samples"] + health["lost"], 60)
            self.assertNotIn("wrong", self.run_tool("opreport", "--format=folded", status=None).stdout)
        self.each_capture(check)


class Libraries(Lives):
    def setUp(self):
        super().setUp()
        self.plugins = [self.compile("plugin.c", "-shared", "-fPIC", f"-DNAME={name}", f"-DLOCALS={size}", output=f"{name}.so")
                        for name, size in (("first", 1000), ("other", 3000))]

    def assert_true_callers(self, stacks):
        """Returns the samples under each plugin, with whole stacks."""
        whole = {stack: count for stack, count in stacks.items() if CUT not in stack}
        counts = [samples(whole, "run_plugin", "entry", name, "spin") for name in ("first", "other")]
        self.assertEqual(sum(counts), samples(whole, "spin"), stacks)
        return counts

    def test_one_library_takes_anothers_address(self):
        def check(capture):
            self.run_tool("operf", capture, self.program, "swap", *self.plugins, 30, 20000)
            for count in self.assert_true_callers(self.folded()):
                self.assert_about(count, 300)
            self.assert_whole()
        self.each_capture(check)

    def test_code_that_is_mapped_over_is_never_walked_with_old_rules(self):
        def check(capture):
            self.run_tool("operf", capture, self.program, "overlay", *self.plugins, 30, 20000)
            for count in self.assert_true_callers(self.folded()):
                self.assert_about(count, 300)
        self.each_capture(check)

    def test_a_stopped_recorder_counts_its_losses_and_recovers(self):
        """The records of mappings overflow too, after which `other` lies where `first` was."""
        script = (f"echo ready; read line; {self.program} swap {self.plugins[0]} {self.plugins[1]} 9000 50;"
                  f"echo ready; read line; {self.program} swap {self.plugins[1]} {self.plugins[1]} 1 300000")

        def check(capture):
            operf = self.start_operf(capture, "-F", "4000", "--cpu-buffer-size=1024", "taskset", "1", "sh", "-c", script)
            operf.stdout.readline()
            operf.send_signal(signal.SIGSTOP)
            print(file=operf.stdin, flush=True)
            operf.stdout.readline()
            operf.send_signal(signal.SIGCONT)
            time.sleep(0.7)
            errors = operf.communicate("\n", timeout=60)[1]
            health = self.health()
            self.assertGreater(health["lost"], 500)
            self.assertAlmostEqual((health["samples"] + health["lost"]) * 250000 / health["total (TIMER)"], 1, delta=0.1)
            self.assertIn("WARNING: Lost samples detected!", errors)
            self.assertIn("lost", self.run_tool("opreport").stderr)
            self.assertGreater(self.assert_true_callers(self.folded())[1], 600)
        self.each_capture(check)

    def test_a_library_is_truncated_under_the_recorder(self):
        def check(capture):
            copy = self.dir / "copy.so"
            copy.write_bytes(self.plugins[0].read_bytes())
            script = f"{self.program} swap {copy} {copy} 1 200000 & sleep 0.05; : > {copy}; wait; {self.program} work 100000"
            self.run_tool("operf", capture, "sh", "-c", script)
            self.assertGreater(samples(self.folded(), "work", "worker", "spin"), 60)
        self.each_capture(check)


if __name__ == "__main__":
    opwalk.main()
