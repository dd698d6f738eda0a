"""opreport on what operf records of a real program."""
import re
import subprocess

import made_up
import opwalk


class Recorded(made_up.Case):
    def setUp(self):
        super().setUp()
        self.program = self.compile("inlined-loop.c", "-g")

    def test_inlined_calls_are_frames_in_every_view(self):
        self.run_tool("operf", self.program, 300)
        stacks = {stack[stack.index("main"):]: count
                  for stack, count in self.folded("--inline", "-x").items() if "main" in stack}
        inner = stacks["main", "outer", "middle_[i]", "inner_[i]"]
        leaf = stacks["main", "outer", "middle_[i]", "inner_[i]", "leaf"]
        self.assertGreater(min(inner, leaf), 10)
        self.assertRegex(self.report("-lgx", "--inline"),
                         rf"\n{inner} .* inlined-loop.c:1\d +inner \[inlined\]\n")
        self.assertRegex(self.report("-cx", "--inline"),
                         rf"\n  \d+ +100.000  inner \[inlined\]\n{leaf} .* leaf\n")
        self.assertRegex(self.report("--tree=callers", "-x", "--inline", "--focus=^leaf$"),
                         rf"{leaf}    inner \[inlined\]\n +\S+ +{leaf}      middle \[inlined\]")
        self.assertNotIn("inner", self.report("-c"))

    def test_two_builds_compare_by_name(self):
        self.run_tool("operf", self.program, 200)
        self.compile("inlined-loop.c", "-O1")
        self.run_tool("operf", self.program, 200)
        rows = self.rows("-lx", "-t", "5", "{", "session:previous", "}", "{", "}")
        self.assertEqual(sorted(row[3] for row in rows), ["leaf", "outer"])
        for row in rows:
            self.assertRegex(row[2], r"^[-+]?\d")

    def test_watch_follows_a_recording_to_its_end(self):
        with subprocess.Popen(["operf", self.program, "2500"], cwd=self.dir, env=self.env,
                              stderr=subprocess.DEVNULL):
            screens = self.report("--watch=0.2", "--session-dir=oprofile_data")
        counts = [int(count) for count in re.findall(r"^(\d+) samples, ", screens, re.M)]
        self.assertEqual(counts, sorted(counts))
        self.assertGreater(len(set(counts)), 1)
        self.assertEqual(counts[-1], self.health()["samples"])


if __name__ == "__main__":
    opwalk.main()
