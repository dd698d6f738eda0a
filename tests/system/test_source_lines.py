"""Lines and inlined calls, against llvm-symbolizer's."""
import json
import os

import invented
import opwalk


def llvm_places(file, addresses):
    """Returns {address: [Frame, the innermost first]}, with mangled names."""
    answers = json.loads(invented.output("llvm-symbolizer", "--output-style=JSON", "--no-demangle",
                                         f"--obj={file}", *map(hex, addresses)))
    return {int(answer["Address"], 16):
            [invented.Frame(frame["FunctionName"],
                            frame["FileName"] and os.path.normpath(frame["FileName"]), frame["Line"])
             for frame in answer["Symbol"]] for answer in answers}


class SourceLinesTest(invented.Case):
    maxDiff = 4000

    def compare(self, *flags, compiler):
        program = self.compile("names/containers.cc", *flags, compiler=compiler)
        addresses = [at for name, span in invented.Elf(program).functions().items()
                     if name.startswith("_Z") for at in span[::3]]
        self.sample_at(program, addresses)
        ours, theirs = self.places("-D", "none"), llvm_places(program, addresses)
        self.assertGreater(max(map(len, theirs.values())), 5)
        for at in addresses:
            # The outermost name is a symbol's, and a function may have several.
            self.assertEqual(ours[at][:-1], theirs[at][:-1], hex(at))
            self.assertEqual(ours[at][-1][1:], theirs[at][-1][1:], hex(at))

    def test_gcc(self):
        self.compare("-g", compiler="g++")

    def test_gcc_with_link_time_optimization(self):
        self.compare("-g", "-flto", "-gz", compiler="g++")

    def test_clang(self):
        self.compare("-g", compiler="clang++")

    def test_clang_with_dwarf_4(self):
        self.compare("-gdwarf-4", "-ffunction-sections", "-Wl,--gc-sections", compiler="clang++")

    def assert_bump(self, program):
        self.sample_at(program, invented.Elf(program).functions()["leaf"])
        self.assertCountEqual(self.folded(), [(program.name, "leaf")])
        self.assertCountEqual(self.folded("--inline"),
                              [(program.name, "leaf"), (program.name, "leaf", "bump_[i]")])

    def test_split_dwarf(self):
        self.assert_bump(self.compile("names/calls.c", "-g", "-gsplit-dwarf"))

    def test_compressed_and_foreign_dwarf(self):
        for compiler, *flags in (("gcc", "-gz=zlib-gnu"), ("gcc", "-Wl,--compress-debug-sections=zstd"),
                                 ("arm-linux-gnueabihf-gcc", "-gz"),
                                 ("mipsel-linux-gnu-gcc", "-gz", "-EB", "-nostdlib", "-Wl,-e,main")):
            with self.subTest(compiler=compiler, flags=flags):
                self.assert_bump(self.compile("names/calls.c", "-g", *flags, compiler=compiler))

    def test_dwz_file_in_an_archive(self):
        programs = [self.compile("names/calls.c", "-g", f"-O{level}", output=f"calls{level}")
                    for level in (1, 2)]
        self.run_tool("dwz", "-m", "shared.debug", "-M", "shared.debug", *programs)
        self.assert_bump(programs[0])
        self.run_tool("oparchive", "-o", "archive")
        (self.dir / "shared.debug").unlink()
        self.assertIn(("calls1", "leaf", "bump_[i]"), self.folded("--inline", "archive:archive"))

    def test_discarded_function_lends_no_lines(self):
        """The linker leaves its lines at address 0, from where they reach over real code."""
        body = "\n".join(f"sink += {i};" for i in range(1000))
        source = self.dir / "discarded.c"
        source.write_text(f"volatile int sink;\nint main(void) {{ return sink * sink + 7; }}\n"
                          f"void unused(void) {{\n{body}\n}}\n")
        program = self.compile(source, "-g", "-O0", "-ffunction-sections", "-Wl,--gc-sections")
        self.sample_at(program, invented.Elf(program).functions()["main"])
        self.assertIn({frame.line for frames in self.places().values() for frame in frames},
                      ({0}, {2}))


if __name__ == "__main__":
    opwalk.main()
