"""Names and stacks of generated code."""
import os
import pathlib
import platform
import unittest

import opwalk
import recording
from recording import CUT, NOBODY, samples


@unittest.skipUnless(platform.machine() == "x86_64", "the JIT of the tests writes x86-64 code")
class Jit(recording.Case):
    def remove_map(self, pid):
        pathlib.Path(f"/tmp/perf-{pid}.map").unlink()

    def test_a_reused_address_has_the_name_of_its_time(self):
        program = self.compile("jit.c")
        for log, memory in (("map", "anonymous"), ("map", "memfd"), ("dump", "memfd")):
            def check(capture, log=log, memory=memory):
                for path in self.run_tool("operf", capture, program, log, memory).stdout.split():
                    os.unlink(path)
                stacks = self.folded()
                short, long = (samples(stacks, "main", f"run_{name}", "run", f"{name} one") for name in ("short", "long"))
                self.assert_about(short, 100)
                self.assert_about(long, 300)
                self.assertFalse(samples(stacks, "run_short", "run", "long one") + samples(stacks, "run_long", "run", "short one"))
            self.each_capture(check)

    def test_a_map_that_is_written_anew_is_read_anew(self):
        """As each `jcmd PID Compiler.perfmap` does."""
        program = self.compile("jit.c")
        for log in ("rewritten-map", "replaced-map"):
            with self.subTest(log):
                os.unlink(self.run_tool("operf", program, log, "anonymous").stdout.strip())
                stacks = self.folded()
                self.assert_about(samples(stacks, "run_long", "run", "long one"), 300)
                self.assertFalse(samples(stacks, "run_long", "run", "short one"))

    def test_a_map_of_nonsense_does_not_hold_up_the_recorder(self):
        program = self.compile("stacks.c", opwalk.PROGRAMS / "stacks-bare.S", "-pthread")
        for plant in ("yes '0 1000000 vast' | head -n 500000 >$map", "truncate -s 1T $map"):
            with self.subTest(plant):
                script = f"echo $$; map=/tmp/perf-$$.map; {plant}; exec {program} anonymous"
                operf = self.start_operf("sh", "-c", script)
                self.addCleanup(self.remove_map, operf.stdout.readline().strip())
                self.assertEqual(operf.wait(30), 0)
                self.assertEqual(self.health()["lost"], 0)

    def test_a_dump_that_comes_late_gives_no_wrong_name(self):
        self.run_tool("operf", self.compile("jit.c"), "late-dump", "anonymous")
        stacks = self.folded()
        self.assert_about(samples(stacks, "short one"), 100)
        self.assert_about(samples(stacks, "long one"), 300)

    def test_a_map_in_a_container_is_found_by_the_inner_pid(self):
        program = self.compile("jit.c", "-static")
        (self.dir / "tmp").mkdir()
        self.run_tool("operf", "unshare", "--pid", "--fork", f"--root={self.dir}", f"/{program.name}", "map", "anonymous")
        self.assert_about(samples(self.folded(), "run_long", "run", "long one"), 300)

    def test_a_map_that_is_not_the_processs_own_is_ignored(self):
        program = self.compile("stacks.c", opwalk.PROGRAMS / "stacks-bare.S", "-pthread")
        lines = "echo 50000000 1000 planted"
        plants = {"own": f"({lines}) >$map",
                  "foreign": f"({lines}) >$map; chown {NOBODY} $map",
                  "link": f"({lines}) >real; ln -s $PWD/real $map",
                  "fifo": "mkfifo $map",
                  "stale": f"({lines}) >$map; touch -d yesterday $map"}
        for name, plant in plants.items():
            with self.subTest(name):
                script = f"echo $$; map=/tmp/perf-$$.map; {plant}; exec {program} {'anonymous ' * 5}"
                self.remove_map(self.run_tool("operf", "-F", "4000", "sh", "-c", script).stdout.split()[0])
                check = self.assertGreater if name == "own" else self.assertEqual
                check(samples(self.folded(), "planted"), 0)

    def assert_through(self, stacks, native, *generated):
        """Most samples pass from native code through these functions, and none is misplaced."""
        def order(stack):
            return [next((at for at, frame in enumerate(stack) if name in frame), None) for name in (native, *generated)]
        hot = {stack: count for stack, count in stacks.items() if order(stack)[-1]}
        whole = {stack: count for stack, count in hot.items() if CUT not in stack}
        self.assertGreater(sum(whole.values()), max(100, 0.95 * sum(hot.values())), stacks)
        direct = sum(count for stack, count in whole.items() if all(order(stack)) and order(stack) == sorted(order(stack)))
        self.assertGreater(direct, 0.5 * sum(whole.values()), whole)

    def test_node(self):
        self.need("node")
        for flag in ("--perf-basic-prof", "--perf-prof"):
            def check(capture, flag=flag):
                script = f"echo $$; exec node {flag} --no-turbo-inlining --interpreted-frames-native-stack {opwalk.PROGRAMS}/hot.js"
                pid = self.run_tool("operf", capture, "sh", "-c", script).stdout.strip()
                if "basic" in flag:
                    self.remove_map(pid)
                self.assert_through(self.folded(), "node::Start", "outer", "middle", "leaf")
            self.each_capture(check)

    def test_java(self):
        self.need("javac")
        self.run_tool("javac", "-d", ".", opwalk.PROGRAMS / "Hot.java")
        flags = "-XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:-Inline"

        def check(capture):
            self.remove_map(self.run_tool("operf", capture, "sh", "-c", f"echo $$; exec java {flags} Hot").stdout.split()[0])
            self.assert_through(self.folded(), "JavaMain", "Hot.middle", "Hot.leaf")
        self.each_capture(check)


if __name__ == "__main__":
    opwalk.main()
