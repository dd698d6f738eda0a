"""Where names come from, with made-up samples in real files of every architecture."""
import os
import re
import shutil
import socket
import subprocess
import time
import urllib.request

import invented
import opwalk
from invented import ANON, FILE, KERNEL, MODULE, Elf, output

ARM = "arm-linux-gnueabihf-gcc"
ARM64 = "aarch64-linux-gnu-gcc"
MIPS = "mipsel-linux-gnu-gcc"


class SymbolTablesTest(invented.Case):
    def assert_whole_functions(self, file, functions):
        expected = {at: name for name, span in functions.items() for at in span}
        self.sample_at(file, expected)
        self.assertEqual(self.names(), expected)

    def own_functions(self, file):
        functions = Elf(file).functions()
        return {name: functions[name] for name in ("leaf", "odd", "even", "main")}

    def test_every_byte_on_every_architecture(self):
        for compiler, *flags in (("gcc", "-m32"), (ARM, "-mthumb"), (ARM, "-marm"), (ARM64,), (MIPS,),
                                 (MIPS, "-EB", "-nostdlib", "-Wl,-e,main")):
            with self.subTest(compiler=compiler, flags=flags):
                program = self.compile("names/calls.c", *flags, compiler=compiler)
                self.assert_whole_functions(program, self.own_functions(program))

    def test_meta_names_lose_their_underscore(self):
        program = self.compile("names/calls.c", "-m32")
        functions = self.own_functions(program)
        self.run_tool("objcopy", "--prefix-symbols=_", program)
        with program.open("r+b") as file:
            file.seek(18)
            file.write((174).to_bytes(2, "little"))
        self.assert_whole_functions(program, functions)

    def test_labels_without_sizes(self):
        library = self.compile("names/labels.s", "-shared", "-nostdlib")
        start = int(re.search(r"(\w+) T first", output("nm", library))[1], 16)
        self.sample_at(library, range(start, start + 7))
        self.assertEqual([name.split("+")[0] for _, name in sorted(self.names().items())],
                         ["first", "first", "second", "second", "sized", "sized", "[labels"])
        self.run_tool("strip", library)
        self.sample_at(library, (start, start + 2, start + 3))
        self.assertEqual([name.split("+")[0] for _, name in sorted(self.names().items())],
                         ["first", "[labels", "[labels"])

    def test_no_section_headers(self):
        for compiler in ("gcc", ARM, MIPS):
            library = self.compile("names/calls.c", "-shared", "-fPIC", compiler=compiler)
            functions = self.own_functions(library)
            self.run_tool("llvm-objcopy", "--strip-sections", library)
            self.assert_whole_functions(library, functions)

    def test_aliases_in_the_c_library(self):
        libc = os.path.realpath(output("gcc", "-print-file-name=libc.so.6").strip())
        functions = {name.split("@")[0]: span for name, span in Elf(libc).functions().items()}
        known = ("malloc", "free", "calloc", "raise", "fopen", "read", "open", "strtol", "printf",
                 "pthread_mutex_lock", "puts", "lseek")
        self.sample_at(libc, [functions[name].start for name in known])
        self.assertCountEqual(self.names().values(), known)

    def test_cxx_styles(self):
        program = self.compile("names/containers.cc", compiler="g++")
        mangled, span = next(item for item in Elf(program).functions().items()
                             if re.fullmatch(r"_ZN4shop5tally\w+", item[0]))
        self.sample_at(program, [span.start])
        self.assertEqual(self.names("-D", "none"), {span.start: mangled})
        self.assertEqual(self.names(), {span.start: output("c++filt", mangled).strip()})
        self.assertEqual(self.names("-D", "smart"),
                         {span.start: "shop::tally(map<string, long>&, vector<string>)"})

    def test_rust(self):
        for scheme, name in (((), "hot::shop::Till<T>::ring"),
                             (("-Csymbol-mangling-version=v0",), "<hot::shop::Till<usize>>::ring")):
            self.run_tool("rustc", "-Cprefer-dynamic", *scheme, opwalk.PROGRAMS / "names/hot.rs",
                          env=os.environ)
            span = next(span for symbol, span in Elf(self.dir / "hot").functions().items()
                        if "4ring" in symbol)
            self.sample_at(self.dir / "hot", [span.start])
            self.assertEqual(self.names(), {span.start: name})

    def test_stripped_go(self):
        self.run_tool("go", "build", "-o", "hot", opwalk.PROGRAMS / "names/hot.go")
        name = "main.(*till).ring"
        span = Elf(self.dir / "hot").functions()[name]
        self.run_tool("strip", "hot")
        self.assert_whole_functions(self.dir / "hot", {name: span})

    def test_recorded_names(self):
        self.invent(("image", FILE, "/gone", ""), ("image", KERNEL, "kallsyms", ""),
                    ("image", MODULE, "ext4", ""), ("image", ANON, "anon", ""),
                    ("name", 1, 0x100, 0x20, "schedule"), ("name", 2, 0, 8, "ext4_read"),
                    ("name", 3, 0x5000, 1, "JS:old"), ("name", 3, 1 << 48 | 0x5000, 1, "JS:new"),
                    *(("sample", 1, 0, "test", frame) for frame in
                      ("1:0x11f", "1:0x120", "2:4", "3:0x5000", f"3:{1 << 48 | 0x5000}", "0:1")))
        self.assertCountEqual([stack[-1] for stack in self.folded()],
                              ["schedule_[k]", "kallsyms_[k]", "ext4_read_[k]", "JS:old", "JS:new",
                               "/gone"])

    def test_kernel_and_module_files(self):
        (self.dir / "build/drivers").mkdir(parents=True)
        kernel = self.compile("names/calls.c", "-g", "-nostdlib", "-static", "-mcmodel=kernel",
                              "-fno-pie", "-Wl,-Ttext=0xffffffff81000000,--defsym=_stext=main,-e,main",
                              output="build/vmlinux")
        module = self.compile("names/calls.c", "-c", output="build/drivers/my-driver.ko")
        functions = Elf(kernel).functions()
        self.invent(("image", KERNEL, "kallsyms", kernel), ("image", MODULE, "my_driver", module),
                    ("sample", 1, 0, "test", f"0:{functions['odd'].start - functions['main'].start}"),
                    ("sample", 1, 0, "test", f"1:{Elf(module).functions()['even'].start}"))
        places = self.places("--image-path", "build")
        self.assertCountEqual([frames[-1].function for frames in places.values()], ["odd", "even"])
        self.assertEqual(places[functions["odd"].start][0].file, str(opwalk.PROGRAMS.resolve() / "names/calls.c"))


class StubsTest(invented.Case):
    def assert_stubs(self, *flags, compiler="gcc"):
        """Whatever main calls must be the stubs of its imports, in the source's order."""
        program = self.compile("names/imports.c", "-O0", *flags, compiler=compiler)
        listing = output("llvm-objdump" if compiler == ARM64 else "objdump", "-d", program)
        main = listing.split("<main>:\n")[1].split("\n\n")[0]
        calls = [int(at, 16) for at, label in
                 re.findall(r"\t(?:call|blx?|jal)\s+(?:0x)?([0-9a-f]+) <(.*)>", main)
                 if "get_pc_thunk" not in label]
        self.sample_at(program, [at + step for at in calls for step in (0, 4)])
        names = self.names()
        for step in (0, 4):
            self.assertEqual([names[at + step] for at in calls],
                             ["puts@plt", "strlen@plt", "getpid@plt", "getenv@plt"])
        return program

    def test_x86(self):
        for linker in ("bfd", "gold", "lld", "mold"):
            for flags in ((), ("-Wl,-z,now", "-no-pie"), ("-m32",)):
                with self.subTest(linker=linker, flags=flags):
                    self.assert_stubs(f"-fuse-ld={linker}", *flags)

    def test_both_stubs_with_ibt(self):
        for flags in (("-m64",), ("-m32", "-no-pie")):
            program = self.assert_stubs("-fcf-protection", "-Wl,-z,ibtplt", *flags)
            plt = int(re.search(r" \.plt +PROGBITS +(\w+)", output("readelf", "-SW", program))[1], 16)
            first = re.search(r"JUMP_SLOT +\w+ +(\w+)", output("readelf", "-rW", program))[1]
            self.sample_at(program, [plt + 2, plt + 20])
            self.assertEqual(self.names(), {plt + 2: f"[imports+{plt:#x}]", plt + 20: f"{first}@plt"})

    def test_other_architectures(self):
        for compiler, *flags in ((ARM, "-mthumb"), (ARM, "-marm", "-Wl,--long-plt"), (ARM64,),
                                 (ARM64, "-no-pie", "-Wl,-z,force-bti,-z,pac-plt"),
                                 (MIPS, "-fno-pic", "-no-pie", "-mplt")):
            with self.subTest(compiler=compiler, flags=flags):
                self.assert_stubs(*flags, compiler=compiler)

    def test_mips_lazy_stubs(self):
        program = self.compile("names/imports.c", compiler=MIPS)
        stub = int(re.search(r"(\w+) +0 FUNC .* UND getpid", output("readelf", "-sW", program))[1], 16)
        self.sample_at(program, [stub + 12])
        self.assertEqual(self.names(), {stub + 12: "getpid@plt"})

    def test_static_program(self):
        program = self.compile("names/imports.c", "-O0", "-static")
        stub = int(re.search(r"call +(\w+) <(?:\.plt|\w+\+)", output("objdump", "--disassemble=main", program))[1], 16)
        self.sample_at(program, [stub])
        self.assertEqual(self.names(), {stub: "strlen@plt"})


class FindingFilesTest(invented.Case):
    def setUp(self):
        super().setUp()
        self.whole = self.compile("names/hot.c", "-g", output="whole")
        self.hot = Elf(self.whole).functions()["hot"].start
        self.build_id = re.search(r"Build ID: (\w+)", output("readelf", "-n", self.whole))[1]
        self.run_tool("objcopy", "--only-keep-debug", "--compress-debug-sections", "whole", "symbols")
        self.run_tool("strip", "whole", "-o", "hot")
        self.sample_at(self.dir / "hot", [self.hot])

    def put(self, name, path):
        (self.dir / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(self.dir / name, self.dir / path)

    def assert_name(self, name, *argv):
        self.assertEqual(self.names(*argv), {self.hot: name})

    def assert_nameless(self, *argv):
        self.assert_name(f"[hot+{self.hot:#x}]", *argv)

    def test_build_id_directory_under_the_root(self):
        self.sample_at(self.dir / "hot", [self.hot], path="/opt/hot")
        self.put("hot", "board/opt/hot")
        self.assert_nameless("--root", "board")
        self.put("symbols", f"board/usr/lib/debug/.build-id/{self.build_id[:2]}/{self.build_id[2:]}.debug")
        self.assert_name("hot", "--root", "board")

    def test_debug_link_of_a_partly_stripped_program_in_the_store(self):
        self.run_tool("objcopy", "-S", "-K", "main", "--add-gnu-debuglink=symbols", "whole", "hot")
        self.assert_name("hot")
        self.put("hot", f"oprofile_data/store/{self.build_id}")
        (self.dir / "hot").unlink()
        self.assert_name("hot")

    def test_minidebuginfo(self):
        self.run_tool("objcopy", "-S", "--keep-symbol=hot", "symbols", "mini")
        self.run_tool("xz", "mini")
        self.run_tool("objcopy", "--add-section", ".gnu_debugdata=mini.xz", "hot")
        self.assert_name("hot")

    def test_minidebuginfo_past_the_limit_is_ignored(self):
        self.run_tool("objcopy", "-S", "--keep-symbol=hot", "symbols", "mini")
        self.run_tool("sh", "-c", "truncate -s 257M mini && xz -0 mini")
        self.run_tool("objcopy", "--add-section", ".gnu_debugdata=mini.xz", "hot")
        self.assert_nameless()

    def test_unstripped_copy_in_the_image_path(self):
        self.compile("names/hot.c", "-DHOT=other", output="other")
        self.put("other", "out/a/hot")
        self.assert_nameless("-p", "out")
        self.put("whole", "out/b/hot")
        self.assert_name("hot", "-p", "out")
        (self.dir / "hot").unlink()
        self.assert_name("hot", "-p", "out")

    def test_another_build_gives_no_names(self):
        program = self.compile("names/hot.c", "-DHOT=other")
        self.assertEqual(list(self.names().values()), [str(program)])
        self.assertIn(f"{program} is not the build", self.run_tool("opreport", "-l").stderr)
        program.unlink()
        os.mkfifo(program)
        self.assertIn(f"{program} could not be found.", self.run_tool("opreport", "-l").stderr)

    def test_truncated_file(self):
        contents = self.whole.read_bytes()
        for size in range(0, len(contents), len(contents) // 23):
            (self.dir / "hot").write_bytes(contents[:size])
            name, = self.names().values()
            self.assertIn(name, ("hot", f"[hot+{self.hot:#x}]", str(self.dir / "hot")))
            self.run_tool("opannotate", "-as")

    def start_debuginfod(self):
        """Returns its URL, or None if it does not come to serve the program."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        with open(self.dir / "debuginfod.log", "ab") as log:
            server = subprocess.Popen(["debuginfod", "-d", ":memory:", "-p", str(port), "-F", "served"],
                                      cwd=self.dir, env=self.env, stdout=log, stderr=log)
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)
        url = f"http://127.0.0.1:{port}"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for _ in range(200):
            try:
                for kind in ("debuginfo", "executable"):
                    direct.open(f"{url}/buildid/{self.build_id}/{kind}").close()
                return url
            except OSError:
                time.sleep(0.1)
        return None

    def test_debuginfod_only_on_request(self):
        self.put("symbols", "served/symbols")
        self.put("hot", "served/hot")
        # The port that was free may be taken before the server binds it.
        url = self.start_debuginfod() or self.start_debuginfod()
        self.assertTrue(url, (self.dir / "debuginfod.log").read_text()[:4000])
        self.assert_nameless()
        self.assertNotIn("libcurl", self.run_tool("env", "LD_DEBUG=files", "opreport", "-l").stderr)
        self.env.update(DEBUGINFOD_URLS=url, no_proxy="127.0.0.1")
        self.assert_name("hot")
        (self.dir / "hot").unlink()
        self.assertEqual(self.places()[self.hot][0].file, str(opwalk.PROGRAMS.resolve() / "names/hot.c"))


if __name__ == "__main__":
    opwalk.main()
