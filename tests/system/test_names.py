"""Real recordings of programs whose names other profilers got wrong."""
import collections
import os
import shutil
import subprocess

import invented
import opwalk


class NamesTest(opwalk.Case):
    def record(self, *argv):
        self.run_tool("operf", *argv)

    def sampled(self, *argv):
        """Counts the samples of each innermost user function."""
        counts = collections.Counter()
        for stack, count in self.folded(*argv).items():
            counts[[name for name in stack if not name.endswith("_[k]")][-1]] += count
        return counts

    def assert_hot(self, *names):
        counts = self.sampled()
        self.assertCountEqual([name for name, _ in counts.most_common(len(names))], names, counts)
        self.assertGreater(sum(counts[name] for name in names), 0.8 * counts.total(), counts)

    def test_every_linker(self):
        for linker in ("bfd", "gold", "lld", "mold"):
            for pie in ("-pie", "-no-pie"):
                with self.subTest(linker=linker, pie=pie):
                    self.record(self.compile("names/hot.c", f"-fuse-ld={linker}", pie))
                    self.assert_hot("hot")

    def test_second_code_segment(self):
        program = self.compile("names/hot.c", '-DHOT_PLACE=__attribute__((section(".far")))',
                               "-Wl,--section-start=.far=0x8000000")
        self.assertEqual(invented.output("readelf", "-lW", program).count(" R E "), 2)
        self.record(program)
        self.assert_hot("hot")

    def test_stripped_with_a_debug_link(self):
        program = self.compile("names/hot.c", "-g")
        self.run_tool("objcopy", "--only-keep-debug", program, "hot.debug")
        self.run_tool("objcopy", "--strip-all", "--add-gnu-debuglink=hot.debug", program)
        self.record(program)
        self.assert_hot("hot")

    def test_stripped_function_after_an_export(self):
        library = self.compile("names/hot.c", "-shared", "-fPIC", "-fno-toplevel-reorder",
                               output="libx.so")
        functions = invented.Elf(library).functions()
        self.assertLess(functions["exported"].start, functions["hot"].start)
        self.run_tool("strip", library)
        self.record(self.compile("names/load.c", library))
        self.assert_hot(f"[libx.so+{functions['hot'].start:#x}]")

    def test_vdso(self):
        self.record(self.compile("names/clock.c"))
        stacks = self.folded()
        named = sum(count for stack, count in stacks.items()
                    if "main" in stack and "__vdso_clock_gettime" in stack)
        self.assertGreater(named, sum(stacks.values()) / 2, stacks)

    def test_rebuilt_or_deleted_before_the_report(self):
        for flags in ((), ("-Wl,--build-id=none",)):
            with self.subTest(flags=flags):
                program = self.compile("names/hot.c", "-DHOT=old", *flags)
                self.record(program)
                self.compile("names/hot.c", "-DHOT=new", *flags)
                self.assert_hot("old")
                self.record(program)
                program.unlink()
                self.assert_hot("new")

    def test_replaced_while_it_runs(self):
        program = self.compile("names/hot.c", "-DHOT=old")
        newer = self.compile("names/hot.c", "-DHOT=replacement", output="newer")
        with subprocess.Popen(["operf", "sh", "-c", "./hot started && ./hot"], cwd=self.dir,
                              env=self.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              stderr=subprocess.DEVNULL) as recorder:
            self.assertEqual(recorder.stdout.readline(), b"started\n")
            os.rename(newer, program)
            recorder.communicate(b"\n")
        self.assert_hot("old", "replacement")

    def test_two_mount_namespaces_with_one_path(self):
        if self.run_tool("unshare", "-rm", "true", status=None).returncode:
            self.skipTest("this user cannot create mount namespaces")
        for folder in ("app", "first", "second"):
            (self.dir / folder).mkdir()
        for name in ("first", "second"):
            self.compile("names/hot.c", f"-DHOT={name}", output=f"{name}/hot")
        self.record("sh", "-c", 'for name in first second; do '
                    'unshare -rm sh -c "mount --bind $name app && exec app/hot"; done')
        shutil.rmtree(self.dir / "first")
        shutil.rmtree(self.dir / "second")
        self.assert_hot("first", "second")


if __name__ == "__main__":
    opwalk.main()
