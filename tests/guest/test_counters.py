"""Hardware events on QEMU's emulated PMU, and what needs a whole machine or its settings."""
import booted
import measured

PAGES = 2000
SCRIPT = f"""
work="./work {PAGES} 1"
ophelp -r >type
ophelp -d >default
ophelp >list
ophelp -e L1D_CACHE_REFILL >refill 2>&1 || true
$work
ocount -bf modes -e INST_RETIRED,instructions:k,instructions:u $work
perf stat -x, -o perf -e instructions,instructions:k,instructions:u $work
ocount -bf shared -e CYCLES,cycles:k,cycles:u,instructions,instructions:k,instructions:u,r08:u,r08:k \\
    sh -c "for i in 1 2 3 4 5 6; do $work; done"
for mode in user:0:1 kernel:1:0; do
    operf -d /tmp/${{mode%%:*}} -e CPU_CYCLES:200000:0:${{mode#*:}} \\
        sh -c "$work; awk 'BEGIN {{ while (i < 20000) i++ }}'"
    cp -r /tmp/${{mode%%:*}} .
done
(sleep 0.2; $work) &
ocount -bf cpus -s -c -i 3000:1 -e PAGE_FAULTS
wait

cp "$(which ocount)" /tmp
! su user -c '/tmp/ocount true' 2>denied
"""


class Counters(booted.Guest):
    script = SCRIPT
    programs = {"work": "touch-pages.c"}
    settings = {"GUEST_PMU": "1", "GUEST_REPORTS": "no"}

    def rows(self, name):
        return [line.split(",") for line in self.read(name).splitlines() if "," in line]

    def test_cpu_is_recognized(self):
        self.assertEqual(self.read("type"), f"{self.cpu}\n")
        self.assertEqual(self.read("default"), "CPU_CYCLES:0:0:1:1\n")
        self.assertIn("\nINST_RETIRED: (counter: 1, 2,", self.read("list"))

    def test_instructions_agree_with_perf_stat(self):
        both, kernel, user = (int(row[1]) for row in self.rows("modes"))
        self.assertAlmostEqual(both / int(self.rows("perf")[0][0]), 1, delta=0.05)
        self.assertAlmostEqual((kernel + user) / both, 1, delta=0.01)
        self.assertGreater(kernel, user)

    def test_shared_counters_are_scaled(self):
        rows = self.rows("shared")
        self.assertLess(min(float(row[2]) for row in rows), 100)
        # -icount shift=1 gives each instruction two cycles. Scaled counts are estimates.
        self.assertAlmostEqual(int(rows[0][1]) / int(rows[3][1]), 2, delta=0.5)

    def test_sampling_honours_kernel_and_user(self):
        for mode in ("user", "kernel"):
            stacks = self.folded(f"--session-dir={self.shared / mode}")
            right = sum(count for stack, count in stacks.items()
                        if stack[-1].endswith("_[k]") == (mode == "kernel"))
            self.assertGreater(right, 0.8 * sum(stacks.values()), stacks)

    def test_whole_machine(self):
        [_, [cpu, event, count, _]] = self.rows("cpus")
        self.assertEqual((cpu, event), ("0", "PAGE_FAULTS"))
        self.assertTrue(PAGES < int(count) < 1.5 * PAGES, count)

    def test_debians_default_is_explained(self):
        self.assertRegex(self.read("denied"), "perf_event_paranoid is 3.*CAP_SYS_ADMIN")


class Armhf(Counters, measured.Case):
    arch, cpu = "armhf", "ARMv7"


class Arm64(Counters, measured.Case):
    arch, cpu = "arm64", "ARMv8"

    def test_event_that_the_core_lacks_is_refused(self):
        self.assertIn("does not have the event L1D_CACHE_REFILL", self.read("refill"))
        self.assertNotIn("\nL1D_CACHE_REFILL:", self.read("list"))
