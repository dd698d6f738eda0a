"""Whole-machine sessions on Debian's kernels under QEMU. Each class boots one guest."""
import re

import guest
import measured
from booted import CAPTURES, Guest

GAP = "[missing-kernel-frames]"
# Any snapshot, perf's too, draws this from a process whose stack happens to lie at the very top.
ODD_SNAPSHOT = r"WARNING: .* at kernel/events/core.c:\d+ perf_event_output_forward"
SESSION = """
record() {
    name=$1
    shift
    opcontrol --session-dir=/tmp/$name "$@" --start
    ./work 0.1
    # Kernel threads clear these away.
    for i in $(seq 16); do unshare -n true; done
    sleep 0.3
    opcontrol --session-dir=/tmp/$name --stop
    opreport --session-dir=/tmp/$name -c >$name.callgraph
    opreport --session-dir=/tmp/$name --format=folded >$name.folded
    opreport --session-dir=/tmp/$name --health >$name.health
    opcontrol --session-dir=/tmp/$name --shutdown
}
"""


class Machine(Guest):
    most_gaps = 0.02
    script = SESSION + """
record hook --capture=hook
record snapshot --capture=snapshot
cp -r /tmp/hook hook
"""

    def test_capture_is_the_one_chosen(self):
        for name in CAPTURES:
            health = guest.read_health(self.shared / f"{name}.health")
            self.assertEqual(health["capture"], name)
            self.assertEqual(health["lost"], 0, health)
            self.assertGreater(health["samples"], 300)

    def test_user_stacks_by_the_hook(self):
        self.check_user_stacks("hook")

    def test_user_stacks_by_snapshots(self):
        self.check_user_stacks("snapshot")

    def test_kernel_frames_join_the_user_stack(self):
        for name in CAPTURES:
            self.check_kernel_stacks(name)

    def test_kernel_threads_are_complete(self):
        for name in CAPTURES:
            stacks = self.stacks(name, "kworker.*")
            whole = [stack for stack in stacks.elements() if stack.startswith("ret_from_")]
            self.assertGreaterEqual(len(whole), 6, stacks)
            for stack in stacks.keys() - whole:
                self.assertTrue(stack.startswith(GAP), stack)

    def test_kernels_unwinder_seldom_stops_short(self):
        """MIPS's always does in an exit, whose return address lies in the next function."""
        for name in CAPTURES:
            stacks = [stack for stack in self.stacks(name, ".*").elements()
                      if stack.endswith("_[k]") and "sys_exit" not in stack]
            gaps = [stack for stack in stacks if GAP in stack]
            self.assertLess(len(gaps), self.most_gaps * len(stacks), gaps)

    def test_call_graph(self):
        for name in CAPTURES:
            self.assertRegex(self.read(f"{name}.callgraph"),
                             r"(?m)^  .* sized\n\d+ .* leaf\n  .* leaf \[self\]$")

    def test_kernel_is_unharmed(self):
        faults = re.findall(".*(?:WARNING:|Oops|BUG:|Unhandled).*", self.read("console"))
        self.assertEqual([line for line in faults if not re.search(ODD_SNAPSHOT, line)], [])

    def test_report_on_the_host(self):
        self.report_on_host("hook", "hook-on-host")
        self.check_user_stacks("hook-on-host")
        # The host may have debug files that name more of libc.
        self.assertEqual(self.kernel_parts("hook-on-host"), self.kernel_parts("hook"))

    def kernel_parts(self, name):
        return sorted((stack.count(";"), re.findall(r"[^;]*_\[k\]", stack))
                      for stack, count in self.stacks(name).items() for _ in range(count))


class SmallBoard(Guest):
    """Only records, in 64 MB, with the BPF compiler on. On ARM it counts the PMU's cycles."""
    settings = {"GUEST_MEMORY": "64", "GUEST_PMU": "1", "GUEST_REPORTS": "no"}
    script = """
sysctl net.core.bpf_jit_enable=1
for name in hook snapshot; do
    opcontrol --session-dir=/tmp/$name --capture=$name --start
    ./work 0.1
    opcontrol --session-dir=/tmp/$name --dump
    daemon=/proc/$(pidof oprofiled)
    cat $daemon/status $daemon/maps $daemon/fdinfo/* >$name.memory
    opcontrol --session-dir=/tmp/$name --shutdown
    copy_session /tmp/$name $name
    rm -r /tmp/$name
done
"""

    def test_recorder_fits_in_16_mb(self):
        for name in CAPTURES:
            # Pages of the rings and maps that the daemon has touched are counted twice.
            facts = self.read(f"{name}.memory")
            peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", facts)[1])
            rings = sum(int(end, 16) - int(start, 16)
                        for start, end in re.findall(r"(?m)^(\w+)-(\w+) .*perf_event", facts))
            maps = sum(map(int, re.findall(r"memlock:\s*(\d+)", facts)))
            print(f"{name}: {peak >> 10} KiB resident, {rings >> 10} in rings, {maps >> 10} in BPF")
            self.assertGreater(rings, 0)
            self.assertLess(peak + rings + maps, 16 << 20)

    def test_report_on_the_host(self):
        for name in CAPTURES:
            self.report_on_host(name, name)
            self.check_user_stacks(name)
            health = self.health(f"--session-dir={self.shared / name}")
            self.assertGreater(health[f"samples ({self.event})"], 300, health)


class SmallArmhf(SmallBoard, measured.Case):
    arch, event = "armhf", "CPU_CYCLES"


class SmallMipsel(SmallBoard, measured.Case):
    arch, event = "mipsel", "TIMER"


class Armhf(Machine, measured.Case):
    arch = "armhf"
    # The kernel's tables do not describe prologues, epilogues and some assembly code.
    most_gaps = 0.1


class Mipsel(Machine, measured.Case):
    arch = "mipsel"
    # The kernel reads only prologues, and goes astray in epilogues.
    most_gaps = 0.04


class Mips64el(Mipsel):
    arch = "mips64el"


class Arm64(Machine, measured.Case):
    arch = "arm64"
    flags = ("-mbranch-protection=standard",)
    settings = {"GUEST_QEMU": "-icount shift=1 -cpu max,pauth-impdef=on,sve=off"}


class Amd64(Machine, measured.Case):
    arch = "amd64"
