"""Stacks of the kinds that profilers get wrong, through the real kernel, on both capture paths."""
import collections
import platform
import unittest

import measured
import opwalk

CUT = "[truncated]"
CAPTURES = ("hook", "snapshot")
LIBRARY = ...  # stands for any frames of the C library

# A situation of stacks.c, and the frames between it and spin().
CALLEES = {
    "deep_20": ["descend"] * 20,
    "deep_40": ["descend"] * 40,
    "recursion": ["recurse"] * 1000,
    "frame_40k": [],
    "frame_70k": [],
    "frame_1m": [],
    "variable": [],
    "aligned": [],
    "signal_plain": ["interrupted", LIBRARY, "handler"],
    "signal_info": ["interrupted", LIBRARY, "handler"],
    "signal_alternate": ["interrupted", LIBRARY, "handler"],
    "assembly": ["bare_plain"],
    "assembly_realigned": ["bare_realigned"],
    "last_call": ["never_returns"],
}
OWN_FRAMES = {"main", "spin", *CALLEES, *(name for names in CALLEES.values() for name in names)}
BEYOND_SNAPSHOTS = ["deep_40", "frame_40k", "frame_70k", "frame_1m", "signal_alternate"]
ORDINARY = [name for name in CALLEES if name not in BEYOND_SNAPSHOTS and name != "last_call"]
LOOPS = ["prologues", "stubs", "vdso"]
# A situation lasts 20 ms. This holds its deep misses while a sanitized daemon makes the rules.
RING = f"--cpu-buffer-size={(32 << 20) // 256}"


def own_frames(stack):
    """The stack from main on, with each run of the library's frames as LIBRARY."""
    frames = []
    for name in stack[stack.index("main"):]:
        if name in OWN_FRAMES:
            frames.append(name)
        elif frames[-1] is not LIBRARY:
            frames.append(LIBRARY)
    return frames


def samples(stacks, test):
    return sum(count for stack, count in stacks.items() if test(stack))


@unittest.skipUnless(platform.machine() == "x86_64", "the programs have x86 assembly")
class StackCase(measured.Case):
    def build(self, *flags, compiler="gcc"):
        return self.compile("stacks.c", opwalk.PROGRAMS / "stacks-bare.S", "-pthread",
                            "-fno-builtin-labs", *flags, compiler=compiler)

    def record(self, capture, *command):
        """Returns {user stack: count}, without the program's name and without exec and exit."""
        done = self.run_tool("operf", f"--capture={capture}", "-F", "4000", RING, *command, status=None)
        if done.returncode and "CAP_" in done.stderr:
            self.skipTest(done.stderr.strip())
        self.assertEqual(done.returncode, 0, done.stderr)
        stacks = collections.Counter()
        for stack, count in self.folded().items():
            user = tuple(name for name in stack[1:] if not name.endswith("_[k]"))
            # The stack is gone in an exit, and the kernel cannot copy a page that it is faulting in.
            has_no_stack = "do_exit_[k]" in stack or (capture == "snapshot" and "asm_exc_page_fault_[k]" in stack)
            if user not in ((), (CUT,)) and not (CUT in user and has_no_stack):
                stacks[user] += count
        return stacks

    def each_capture(self, check):
        for capture in CAPTURES:
            with self.subTest(capture=capture):
                check(capture)

    def assert_whole(self, stacks):
        """A sample may land on one of the few instructions that no rule can describe."""
        cut = {stack[:4]: count for stack, count in stacks.items() if CUT in stack}
        self.assertLessEqual(samples(stacks, lambda stack: CUT in stack),
                             2 + sum(stacks.values()) // 200, cut)

    def assert_sampled(self, found, expected):
        """A stack too many is a false one, while one too few may be chance."""
        self.assertEqual(found - expected, set())
        self.assertLessEqual(expected - found, set(), "these had no sample")

    def assert_callers(self, stacks, situations):
        """spin() has samples below each of these situations, and below nothing else."""
        found = {tuple(own_frames(stack)) for stack in stacks
                 if stack[-1] == "spin" and "main" in stack}
        self.assert_sampled(found, {("main", name, *CALLEES[name], "spin") for name in situations})

    def check_ordinary(self, program):
        def check(capture):
            stacks = self.record(capture, program, *ORDINARY, *LOOPS, "thread", "last_call")
            self.assert_whole(stacks)
            self.assert_callers(stacks, [*ORDINARY, "last_call"])
            self.assert_sampled({stack[-3:] for stack in stacks if stack[-1] == "tiny"},
                                {("main", "prologues", "tiny")})
            self.assertGreater(samples(stacks, lambda stack: stack[-2:] == ("worker", "spin")), 0)
            for loop in LOOPS:
                self.assertGreater(samples(stacks, lambda stack, loop=loop: loop in stack[:-1]), 0, loop)
        self.each_capture(check)


class Builds(StackCase):
    def test_default(self):
        self.check_ordinary(self.build())

    def test_static(self):
        self.check_ordinary(self.build("-static"))

    def test_32_bit(self):
        self.check_ordinary(self.build("-m32"))

    def test_musl(self):
        self.check_ordinary(self.build(compiler="musl-gcc"))

    def test_no_unwind_tables(self):
        self.check_ordinary(self.build("-fno-asynchronous-unwind-tables"))

    def test_compressed_debug_frame(self):
        self.check_ordinary(self.build("-fno-asynchronous-unwind-tables", "-g", "-gz"))

    def test_cfi_in_the_debug_file(self):
        program = self.build("-fno-asynchronous-unwind-tables", "-g")
        self.run_tool("objcopy", "--only-keep-debug", program, "stacks.debug")
        self.run_tool("objcopy", "--strip-all", "--add-gnu-debuglink=stacks.debug", program)
        self.check_ordinary(program)


class Situations(StackCase):
    def test_the_hook_reaches_any_distance(self):
        stacks = self.record("hook", self.build(), "deep_20", *BEYOND_SNAPSHOTS)
        self.assert_callers(stacks, ["deep_20", *BEYOND_SNAPSHOTS])
        self.assertLess(samples(stacks, lambda stack: CUT in stack), sum(stacks.values()) / 10)

    def test_a_snapshot_that_cannot_reach_is_cut(self):
        stacks = self.record("snapshot", self.build(), "deep_40", "frame_70k", "frame_1m")
        spinning = [stack for stack in stacks if stack[-1] == "spin"]
        self.assertEqual({stack[:2] for stack in spinning},
                         {(CUT, "descend"), (CUT, "frame_70k"), (CUT, "frame_1m")})

    def test_snapshots_come_to_pass_untouched_pages(self):
        stacks = self.record("snapshot", self.build(), *["frame_40k"] * 15)
        self.assert_callers(stacks, ["frame_40k"])
        self.assertLess(samples(stacks, lambda stack: CUT in stack), sum(stacks.values()) / 5)

    def test_plt_stubs(self):
        for flags in (["-Wl,-z,lazy"], ["-Wl,-z,now"], ["-fcf-protection", "-Wl,-z,ibtplt"],
                      ["-fuse-ld=lld"], ["-fuse-ld=mold"]):
            program = self.build(*flags)

            def check(capture, program=program):
                stacks = self.record(capture, program, "stubs", "stubs")
                self.assert_whole(stacks)
                self.assert_sampled({stack[-3:] for stack in stacks if stack[-1] == "labs@plt"},
                                    {("main", "stubs", "labs@plt")})
            with self.subTest(flags=flags):
                self.each_capture(check)

    def test_the_vdso_has_a_name_and_callers(self):
        program = self.build()

        def check(capture):
            stacks = self.record(capture, program, "vdso")
            self.assert_whole(stacks)
            below = [stack[stack.index("vdso") + 1:] for stack in stacks if "vdso" in stack]
            self.assertTrue([frames for frames in below
                             if len(frames) > 1 and "clock_gettime" in frames[1]], below)
        self.each_capture(check)

    def test_a_context_begins_a_stack(self):
        for flags in ([], ["-m32"]):
            program = self.build(*flags)

            def check(capture, program=program):
                stacks = self.record(capture, program, "context")
                self.assert_whole(stacks)
                self.assertEqual({stack[1:] for stack in stacks if stack[-1] == "spin"},
                                 {("coroutine", "spin")})
            self.each_capture(check)

    def test_nothing_is_guessed(self):
        program = self.build()

        def check(capture):
            stacks = self.record(capture, program, "assembly_lost", "anonymous")
            self.assertEqual({stack for stack in stacks if stack[-1] == "spin"},
                             {(CUT, "bare_lost", "spin")})
            anonymous = [stack for stack in stacks if stack[-1].startswith("anon (")]
            self.assertTrue(anonymous, stacks)
            for stack in anonymous:
                self.assertIn(stack[-2], (CUT, "anonymous"))
        self.each_capture(check)


class Languages(StackCase):
    def test_stripped_go(self):
        self.need("go")
        self.run_tool("go", "build", "-ldflags=-s -w", "-o", "stacks", opwalk.PROGRAMS / "stacks.go",
                      opwalk.PROGRAMS / "stacks-cgo.go",
                      env=dict(self.env, GOCACHE=str(opwalk.BUILD / "tests" / "go-cache")))

        def check(capture):
            stacks = self.record(capture, "./stacks")
            self.assertEqual({stack for stack in stacks if stack[-1] == "main.spin"},
                             {("runtime.goexit", "main.main.func1", *["main.recurse"] * 100,
                               "main.spin")})
            self.assertTrue(samples(stacks, lambda stack: "runtime.gcDrain" in stack))
            # C runs on the thread's stack, and a snapshot holds that one alone.
            from_c = [stack for stack in stacks
                      if {"runtime.asmcgocall", "runtime.nanotime1"} & set(stack)]
            self.assert_whole({stack: count for stack, count in stacks.items() if stack not in from_c})
            if capture == "hook":
                # So does a miss, until the daemon has answered the first one.
                self.assertLess(samples(stacks, lambda stack: stack in from_c and CUT in stack),
                                0.2 * samples(stacks, lambda stack: stack in from_c))
                for caller in ("main.callC", "main.clock"):
                    self.assertTrue([stack for stack in from_c if caller in stack], from_c)
        self.each_capture(check)

    def test_rust(self):
        self.need("rustc")
        self.run_tool("rustc", "-O", opwalk.PROGRAMS / "stacks.rs", "-o", self.dir / "stacks", env=None)

        def check(capture):
            stacks = self.record(capture, "./stacks")
            self.assert_whole(stacks)
            spinning = [stack for stack in stacks if stack[-1] == "stacks::spin"]
            self.assertEqual({stack[-2] for stack in spinning}, {"stacks::outer"})
            self.assertEqual({"stacks::main" in stack for stack in spinning}, {True, False})
        self.each_capture(check)


if __name__ == "__main__":
    opwalk.main()
