"""opimport on real core files: qemu-user's, which list no mapped files, and gdb's."""
import random
import re
import resource

import opwalk

EMULATED = {
    "arm": "arm-linux-gnueabihf",
    "aarch64": "aarch64-linux-gnu",
    "mipsel": "mipsel-linux-gnu",
    "mips": "mips-linux-gnu",
    "mips64el": "mips64el-linux-gnuabi64",
}
CRASHED = r"_?_start;.*\bmain;outer;inner;.*(raise|gsignal);.*;handler;crash"
SPINNING = r"(?!\[truncated\]).*;worker;.*qsort.*;spin"


def allow_cores():
    resource.setrlimit(resource.RLIMIT_CORE, (1 << 28, 1 << 28))


class Cores(opwalk.Case):
    source = "dump-core.c"

    def build(self, *flags, compiler="gcc"):
        self.need(compiler)
        return self.compile(self.source, "-pthread", *flags, compiler=compiler, output="dump-core")

    def qemu_core(self, machine, *flags, argument=""):
        self.need(f"qemu-{machine}")
        self.build(*flags, compiler=f"{EMULATED[machine]}-gcc")
        # QEMU dies too, and a directory in its core's place saves the time that dump would take.
        (self.dir / "core").mkdir(exist_ok=True)
        self.run_tool(f"qemu-{machine}", "-s", "262144", "-L", f"/usr/{EMULATED[machine]}",
                      "./dump-core", argument, status=None, preexec_fn=allow_cores)
        [core] = self.dir.glob("qemu_*.core")
        return core.rename(self.dir / "dumped")

    def gdb_core(self, *flags, argument=""):
        self.need("gdb")
        self.build(*flags)
        self.run_tool("gdb", "-nx", "-batch", "-readnever", "-ex", "handle SIGUSR1 nostop", "-ex",
                      "run", "-ex", "gcore dumped", "--args", "./dump-core", argument)
        return self.dir / "dumped"

    def stacks(self, *argv):
        self.warnings = self.run_tool("opimport", *argv).stderr
        return sorted((";".join(stack[1:]) for stack in self.folded()), key=lambda s: s[-5:] != "crash")

    def check_threads(self, *argv):
        crashed, spinning = self.stacks(*argv)
        self.assertRegex(crashed, f"^{CRASHED}$")
        self.assertRegex(spinning, f"^{SPINNING}$")
        self.assertNotIn("warning", self.warnings)

    def test_qemu_dynamic(self):
        for machine, triplet in EMULATED.items():
            with self.subTest(machine):
                self.check_threads(f"--root=/usr/{triplet}", self.qemu_core(machine))

    def test_qemu_static_on_an_alternate_stack(self):
        for machine in EMULATED:
            with self.subTest(machine):
                self.check_threads(self.qemu_core(machine, "-static", argument="alternate"))

    def test_gdb(self):
        for flags in ([], ["-m32"], ["-static", "-Wl,--build-id=none"]):
            with self.subTest(flags):
                self.check_threads(self.gdb_core(*flags, argument="alternate"))

    def test_names_outlive_the_program(self):
        self.run_tool("opimport", self.gdb_core())
        (self.dir / "dump-core").unlink()
        self.assertIn("crash", {stack[-1] for stack in self.folded()})

    def test_missing_libraries_truncate(self):
        stacks = self.stacks(self.qemu_core("mips"))
        self.assertRegex(self.warnings, r"libc\.so\.6 is missing.*--root")
        for stack in stacks:
            self.assertRegex(stack, r"^\[truncated\];")
        self.assertRegex(stacks[0], "handler;crash$")

    def test_another_build_is_not_used(self):
        for core, compiler in ((self.gdb_core, "gcc"),
                               (lambda: self.qemu_core("arm"), "arm-linux-gnueabihf-gcc")):
            with self.subTest(compiler):
                path = core()
                self.build("-O0", compiler=compiler)
                for stack in self.stacks("--root=/usr/arm-linux-gnueabihf", path):
                    self.assertRegex(stack, r"^\[truncated\];[^;]*$")
                    self.assertNotRegex(stack, "crash|spin|handler|main|inner|outer|worker")
                self.assertIn("dump-core is missing or is another build", self.warnings)

    def test_firmware(self):
        crashed, _ = self.stacks("--vmlinux=dump-core", self.qemu_core("arm", "-static"))
        self.assertRegex(re.sub(r"_\[k\]", "", crashed), f"^{CRASHED}$")

    def test_kernel_stack_ends_at_its_entry_code(self):
        self.source = "dump-kernel.c"
        self.assertEqual(self.stacks("--vmlinux=dump-core", self.qemu_core("arm", "-static", "-marm")),
                         ["ret_fast_syscall_[k];sys_crash_[k];crash_[k]"])

    def test_kernel_of_another_build_is_refused(self):
        self.source = "dump-kernel.c"
        core = self.qemu_core("arm", "-static", "-marm")
        self.build("-static", "-marm", "-O0", compiler=f"{EMULATED['arm']}-gcc")
        self.assertIn("its code is not that of",
                      self.run_tool("opimport", "--vmlinux=dump-core", core, status=1).stderr)

    def test_cut_core(self):
        core = self.qemu_core("mipsel", "-static")
        core.write_bytes(core.read_bytes()[:8192])
        for stack in self.stacks(core):
            self.assertRegex(stack, r"^\[truncated\];")
        self.assertIn("was cut short", self.warnings)
        core.write_bytes(core.read_bytes()[:700])
        self.assertIn("cut short", self.run_tool("opimport", core, status=1).stderr)

    def test_damaged_headers_are_refused_or_walked(self):
        core = self.qemu_core("mips")
        intact, noise = core.read_bytes()[:2048], random.Random(1)
        for _ in range(40):
            damaged = bytearray(intact)
            for _ in range(8):
                damaged[noise.randrange(18, len(damaged))] = noise.getrandbits(8)
            with core.open("r+b") as file:
                file.write(damaged)
            done = self.run_tool("opimport", "--root=/usr/mips-linux-gnu", core, status=None)
            self.assertIn(done.returncode, (0, 1), done.stderr)


if __name__ == "__main__":
    opwalk.main()
