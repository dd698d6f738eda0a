"""Views of whole stacks: folded, the trees, --watch, and their agreement with a plain count."""
import collections
import fcntl
import os
import pty
import random
import re
import struct
import subprocess
import termios

import made_up
import opwalk
from made_up import Run


class Case(made_up.Case):
    def tree(self, *argv):
        """Returns {path: (total %, samples)}."""
        branches, path = {}, []
        for line in self.report("-n", *argv).splitlines():
            label = line[28:]
            depth = (len(label) - len(label.lstrip())) // 2
            path[depth:] = [label.split()[0]]
            branches[tuple(path)] = (float(line[:6]), int(line[16:26]))
        return branches

    def on_terminal(self, *argv, columns=60):
        master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 20, columns, 0, 0))
        env = dict(self.env, TERM="xterm", NO_COLOR="")
        with subprocess.Popen(["opreport", *argv], cwd=self.dir, env=env, stdout=slave,
                              stderr=subprocess.DEVNULL), open(master, "rb", 0) as screen:
            os.close(slave)
            text = b""
            try:
                while chunk := screen.read(4096):
                    text += chunk
            except OSError:  # how a terminal says that its last writer is gone
                pass
        return text.decode()


class Trees(Case):
    def setUp(self):
        super().setUp()
        (Run().add("main a fib fib fib", 50).add("main a fib libc!add", 10).add("main b libc!add", 30)
         .add("main", 6).add("b", 4, end=made_up.NO_RULE).save(self))

    def test_top_down(self):
        self.assertEqual(self.report("--tree", "tgid:10").splitlines()[2:], [
            "  total    self    samples  function",
            "100.00%   0.00%        100  demo",
            " 96.00%   6.00%         96    main",
            " 60.00%   0.00%         60      a",
            " 60.00%  50.00%         60        fib [recursive]",
            " 10.00%  10.00%         10          add  in libc.so",
            " 30.00%   0.00%         30      b",
            " 30.00%  30.00%         30        add  in libc.so",
            "  4.00%   0.00%          4    [truncated]",
            "  4.00%   4.00%          4      b  in demo"])

    def test_callers(self):
        tree = self.tree("--tree=callers")
        self.assertEqual([path for path in tree if len(path) == 1], [("fib",), ("add",), ("main",), ("b",)])
        self.assertEqual(tree["add", "fib", "a", "main"], (10, 10))
        self.assertEqual(tree["b", "[truncated]"], (4, 4))

    def test_focus_roots_the_tree_and_keeps_the_shares(self):
        self.assertEqual(self.tree("--tree", "--focus=^b$"), {("b",): (34, 34), ("b", "add"): (30, 30)})
        self.assertEqual(self.tree("--tree=callers", "--focus=fib")["fib", "a", "main"], (60, 60))
        self.assertEqual(self.folded("--focus=truncated"), {("demo", "[truncated]", "b"): 4})
        self.assertEqual([row[0] for row in self.rows("-l", "--focus=^a$")], ["50", "10"])

    def test_colour_and_width_are_for_terminals(self):
        screen = self.on_terminal("--tree", "-n", columns=40)
        self.assertIn("\033[1m", screen)
        self.assertEqual(max(map(len, re.sub("\033\\[\\d+m", "", screen).splitlines())), 40)
        self.assertNotIn("\033", self.report("--tree"))


class Agreement(Case):
    def test_random_sessions_match_a_plain_count(self):
        for seed in range(3):
            generator, run, stacks = random.Random(seed), Run(), collections.Counter()
            for _ in range(1500):
                stack = [f"f{int(generator.expovariate(0.6))}" for _ in range(generator.randint(1, 9))]
                program, is_cut = generator.choice("pq"), generator.random() < 0.2
                run.add(stack, program=f"/made-up/{program}", tid=generator.randint(10, 12),
                        end=made_up.NO_RULE if is_cut else made_up.ENTRY)
                stacks[(program, *["[truncated]"] * is_cut, *stack)] += 1
                if generator.random() < 0.005:
                    run.flush()
            run.save(self, f"s{seed}")
            self.assertEqual(self.folded(f"session:s{seed}"), stacks)
            self.check_arcs(stacks, f"session:s{seed}")
            self.check_tree(stacks, f"session:s{seed}")

    def check_arcs(self, stacks, session):
        expected, found = collections.Counter(), collections.Counter()
        for (program, *frames), count in stacks.items():
            for caller, callee in zip(frames, frames[1:]):
                expected[program, caller, callee] += count
        for block in self.report("-cn", session).split("-" * 79 + "\n")[1:-1]:
            lines = block.splitlines()
            own = next(i for i, line in enumerate(lines) if not line.startswith(" "))
            for count, _, program, caller in map(str.split, lines[:own]):
                found[program, caller, lines[own].split()[-1]] += int(count)
        self.assertEqual(found, expected)

    def check_tree(self, stacks, session):
        totals = collections.Counter()
        for stack, count in stacks.items():
            path = tuple(name for i, name in enumerate(stack) if i == 0 or name != stack[i - 1])
            for length in range(len(path)):
                totals[path[:length + 1]] += count
        for flags, least in (((), 7.5), (("-t", "0"), 0)):
            found = {path: count for path, (_, count) in self.tree("--tree", session, *flags).items()}
            self.assertEqual(found, {path: count for path, count in totals.items() if count >= least})

    def test_stacks_that_print_alike_are_one_line(self):
        Run().add("main", 1, program="/made-up/a/tool").add("main", 2, program="/made-up/b/tool").save(self)
        self.assertEqual(self.report("--format=folded"), "tool;main 3\n")


class Names(Case):
    def test_every_format_takes_markers(self):
        Run([made_up.OFF_CPU]).add("f", end=made_up.NO_RULE).save(self)
        for name in ("folded", "json", "callgrind"):
            self.assertIn("[truncated]", self.report(f"--format={name}"), name)
        self.assertTrue(self.report("--format=pprof"))

    def test_hostile_names_stay_text(self):
        name = "<a href='x'>&\";\n\r\t\033[2J\udcff\u202e%s]]>"
        path = f"/made-up/{name}"
        (Run([(name, 1, 0, 0)], host=name, scope=name, separate=made_up.SEPARATE_THREAD)
         .add([(path, "main", 0), (path, name, 0)], program=path)
         .add("k!f", program="kallsyms", comm=name).save(self))
        for flags in ("", "-f", "-lf", "-d", "-c", "-Xd", "--tree", "--health", "--format=folded",
                      "-V all", "event:none"):
            done = self.run_tool("opreport", *flags.split(), status=None)
            self.assertNotRegex(done.stdout + done.stderr, "[\r\033\udcff\u202e]", flags)
            self.assertIn("\\x0a", done.stdout + done.stderr, flags)
        self.run_tool("xmllint", "--noout", "-", input=self.report("-Xd"))
        self.assertEqual(sorted(map(len, self.folded())), [2, 3])


class Watch(Case):
    def test_a_finished_session_is_drawn_to_fit_and_the_watch_ends(self):
        run = Run()
        for number in range(50):
            run.add(f"function{number}" + "x" * 80, number + 1)
        run.save(self)
        last = self.on_terminal("--watch=0.5").split("\033[H")[-1]
        lines = re.sub("\033\\[[JK]", "", last).splitlines()
        self.assertEqual(lines[0], "1275 samples, 0 lost, 0 truncated")
        self.assertIn("function49", lines[4])
        self.assertEqual((len(lines), max(map(len, lines))), (19, 60))


if __name__ == "__main__":
    opwalk.main()
