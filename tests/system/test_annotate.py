"""opannotate against objdump and the source, and opgprof through each target's gprof."""
import os
import re
import shutil

import invented
import opwalk
from invented import FILE, Elf, output

TARGETS = (("x86_64-linux-gnu",), ("x86_64-linux-gnu", "-m32"), ("arm-linux-gnueabihf", "-mthumb"),
           ("arm-linux-gnueabihf", "-marm"), ("aarch64-linux-gnu",), ("mipsel-linux-gnu",),
           ("mipsel-linux-gnu", "-EB", "-nostdlib", "-Wl,-e,main"))


def instructions(listing):
    """Returns {address: text}, without the names, which opannotate has more of."""
    return {int(at, 16): re.sub(r" <.*?>", "", text).strip()
            for at, text in re.findall(r"(?m)^(?:.{31}:)? +([0-9a-f]+):\t(.*)$", listing)}


class Case(invented.Case):
    def build(self, *flags, compiler="gcc", source="names/calls.c"):
        self.program = self.compile(source, "-g", *flags, compiler=compiler)
        self.elf = Elf(self.program)
        self.functions = self.elf.functions()

    def sample(self, *stacks, event=0):
        """Each stack is a count and names, the sampled one first."""
        self.invent(("image", FILE, self.program, self.program),
                    *(("sample", count, event, "test",
                       *(f"0:{self.elf.offset(self.functions[name].start)}" for name in names))
                      for count, *names in stacks))

    def annotate(self, *argv, status=0):
        return self.run_tool("opannotate", *argv, status=status)


class AssemblyTest(Case):
    def test_every_architecture_matches_objdump(self):
        for target, *flags in TARGETS:
            with self.subTest(target=target, flags=flags):
                self.build(*flags, compiler=f"{target}-gcc")
                self.sample((30, "leaf"), (10, "odd"))
                listing = self.annotate("-a").stdout
                theirs = instructions(output(f"{target}-objdump", "-dz", "--no-show-raw-insn",
                                             self.program))
                self.assertEqual(instructions(listing),
                                 {at: text for at, text in theirs.items()
                                  if at in self.functions["leaf"] or at in self.functions["odd"]})
                start = self.functions["leaf"].start
                self.assertIn(f"{start:x} <leaf>: /* leaf total:     30 75.0000", listing)
                self.assertRegex(listing, rf"\n    30 75.0000 .*: *{start:x}:\t")

    def test_stripped_arm_code_keeps_its_instruction_set(self):
        for flag in ("-mthumb", "-marm"):
            self.build(flag, "-O0", "-funwind-tables", compiler="arm-linux-gnueabihf-gcc")
            self.sample((1, "odd"))
            start = self.functions["odd"].start
            named = instructions(self.annotate("-a").stdout)
            self.run_tool("arm-linux-gnueabihf-strip", self.program)
            self.assertEqual(instructions(self.annotate("-a").stdout)[start], named[start])

    def test_options(self):
        self.build()
        self.sample((30, "leaf"), (10, "odd"))
        self.assertIn("DWORD PTR", self.annotate("-a", "--objdump-params=-M intel").stdout)
        self.assertRegex(self.annotate("-a", "--objdump-params=--show-raw-insn").stdout, r":\tc3 +\tret")
        self.assertIn(":\tsink += n;\n", self.annotate("-as").stdout)
        for narrower in (("-t", "50"), ("-i", "leaf"), ("-e", "odd")):
            self.assertEqual(re.findall(r"<(\w+)>:", self.annotate("-a", *narrower).stdout), ["leaf"])
        for wrong, cause in (((), "--source"), (("-a", "-o", "out"), "--output-dir"),
                             (("-a", "--objdump-params=-r"), "-r"), (("-s", "-b", "/"), "--search-dirs"),
                             (("-a", "-t", "99"), "threshold")):
            done = self.annotate(*wrong, status=1)
            self.assertIn(cause, done.stderr)
            self.assertEqual(done.stdout, "")

    def test_unknown_machine_is_listed_as_numbers(self):
        self.build("-m32")
        with self.program.open("r+b") as file:
            file.seek(18)
            file.write((0x7777).to_bytes(2, "little"))
        self.sample((1, "leaf"))
        done = self.annotate("-a")
        self.assertRegex(done.stdout, r"     1 100.000 .*:\t\.word\t0x")
        self.assertIn("does not know the machine", done.stderr)


class SourceTest(Case):
    def setUp(self):
        super().setUp()
        (self.dir / "src").mkdir()
        self.source = self.dir / "src/calls.c"
        shutil.copy(opwalk.PROGRAMS / "names/calls.c", self.source)
        self.build("-O0", source=self.source)
        self.sample((30, "leaf"), (10, "odd"))

    def assert_annotated(self, listing):
        self.assertRegex(listing, r"int leaf\(int n\)\n    30 75.0000 .*:\{ /\* leaf total:     30 75.0000")

    def test_moved_source(self):
        (self.dir / "src").rename(self.dir / "moved")
        done = self.annotate("-s")
        self.assertIn(f"{self.source} could not be read", done.stderr)
        self.assertRegex(done.stdout, r"    30 75.0000 .*:/\* line 14 \*/")
        self.assert_annotated(self.annotate("-s", "-d", "nowhere,moved").stdout)
        self.assert_annotated(self.annotate("-s", "-d", "moved", "-b", self.dir / "src").stdout)

    def test_source_past_the_limit_is_not_read(self):
        os.truncate(self.source, (256 << 20) + 1)
        self.assertIn(f"{self.source} could not be read", self.annotate("-s").stderr)

    def test_inclusive_lines_count_a_recursion_once(self):
        self.sample((30, "leaf", "odd", "even", "odd", "main"), (10, "odd", "main"))
        listing = self.annotate("-s", "--inclusive").stdout
        self.assertRegex(listing, r"Total samples for file .*\n.*\n \*     40 100.000")
        for name, counts in (("leaf", "30 75.0000"), ("odd", "40 100.000"), ("even", "30 75.0000"),
                             ("main", "40 100.000")):
            self.assertRegex(listing, rf"\n    {counts} .*:\{{ /\* {name} total:     {counts}")

    def test_code_without_lines_is_named(self):
        bare = self.dir / "bare"
        self.run_tool("gcc", self.source, "-o", bare)
        elf = Elf(bare)
        self.invent(("image", FILE, self.program, self.program), ("image", FILE, bare, bare),
                    ("sample", 1, 0, "test", f"0:{self.elf.offset(self.functions['leaf'].start)}"),
                    ("sample", 3, 0, "test", f"1:{elf.offset(elf.functions()['leaf'].start)}"))
        self.assertIn(f"75% of the samples are in code of {bare}", self.annotate("-s").stderr)

    def test_line_ends_and_escape_codes(self):
        clean = self.annotate("-s").stdout
        text = self.source.read_bytes()
        self.source.write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n").rstrip())
        self.assertEqual(self.annotate("-s").stdout, clean)
        self.source.write_bytes(b"\x1b[2J" + text)
        self.assertIn(":\\x1b[2J", self.annotate("-s").stdout)

    def test_output_dir_keeps_line_numbers_and_spares_other_files(self):
        for _ in range(2):
            self.assertEqual(self.annotate("-s", "-o", "out").stdout, "")
        listing = (self.dir / "out" / self.source.relative_to("/")).read_text()
        self.assert_annotated(listing)
        text = self.source.read_text()
        for line, original in zip(listing.splitlines(), text.splitlines()):
            self.assertTrue(line.split(":", 1)[1].startswith(original), line)
        self.assertIn("is not a listing", self.annotate("-s", "-o", "/", status=1).stderr)
        self.assertEqual(self.source.read_text(), text)

    def test_file_filters(self):
        self.assert_annotated(self.annotate("-s", "--include-file=*.h,*.c").stdout)
        self.assertIn("No source file", self.annotate("-s", "--exclude-file=*/src/*", status=1).stderr)

    def test_no_debug_information(self):
        self.run_tool("strip", "-g", self.program)
        self.assertIn("--assembly", self.annotate("-s", status=1).stderr)


class GprofTest(Case):
    def flat(self, gprof="gprof", *flags):
        """Returns {name: (samples, calls)}."""
        text = self.run_tool(gprof, *flags, "-bp", self.program, "gmon.out").stdout
        rows = (line.split() for line in text.splitlines() if re.match(r" *\d", line))
        return {row[-1]: (float(row[2]), int(row[3]) if len(row) > 4 else 0) for row in rows}

    def test_every_architecture_and_counts_past_16_bits(self):
        for target, *flags in TARGETS:
            with self.subTest(target=target, flags=flags):
                self.build(*flags, compiler=f"{target}-gcc")
                self.sample((200000, "leaf", "even", "main"), (7, "even", "main"))
                self.run_tool("opgprof", self.program)
                self.assertEqual(self.flat(f"{target}-gprof"),
                                 {"leaf": (200000, 200000), "even": (7, 200007)})

    def test_functions_at_odd_addresses(self):
        self.build("-O0")
        own = {name: self.functions[name] for name in ("leaf", "odd", "even", "main")}
        self.assertTrue(any(span.start % 2 for span in own.values()))
        self.sample_at(self.program, [at for span in own.values() for at in span])
        self.run_tool("opgprof")
        self.assertEqual(self.flat(), {name: (len(span), 0) for name, span in own.items()})

    def test_clones_keep_their_names_with_the_advised_symbols(self):
        for target in ("x86_64-linux-gnu", "arm-linux-gnueabihf"):
            self.build(compiler=f"{target}-gcc")
            self.sample((5, "odd"), (2, "leaf"))
            self.run_tool(f"{target}-objcopy", "--redefine-sym=odd=odd.isra.0", "-Lodd.isra.0", self.program)
            self.assertIn("credit odd.isra.0", self.run_tool("opgprof").stderr)
            (self.dir / "symbols").write_text(output(f"{target}-nm", "-n", "--synthetic", self.program))
            self.assertEqual(self.flat(f"{target}-gprof", "-Ssymbols"), {"odd.isra.0": (5, 0), "leaf": (2, 0)})

    def test_threshold_and_output(self):
        self.build()
        self.sample((99, "leaf"), (1, "odd"))
        self.run_tool("opgprof", "-t", "5", "-o", "other.out")
        (self.dir / "other.out").rename(self.dir / "gmon.out")
        self.assertEqual(self.flat(), {"leaf": (99, 0)})

    def test_missing_binary(self):
        self.build()
        self.sample((1, "leaf"))
        self.program.unlink()
        self.assertIn("could not be found", self.run_tool("opgprof", status=1).stderr)
        self.assertFalse((self.dir / "gmon.out").exists())


if __name__ == "__main__":
    opwalk.main()
