"""What happens to a whole machine while the daemon is left running."""
import re

import booted
import measured

SCRIPT = """
cpu1() { echo $1 >/sys/devices/system/cpu/cpu1/online; }
control() { opcontrol --session-dir=/tmp/$name "$@"; }
# It starts before the daemon can know of the CPU, and works once the daemon must.
work_on_cpu1() { taskset 2 ./work 0.2 2; }
keep() { control --dump; copy_session /tmp/$name $name-$1; control --reset; }

for name in hook snapshot; do
    control --capture=$name --start
    cpu1 1
    work_on_cpu1
    keep added
    cpu1 0
    cpu1 1
    work_on_cpu1
    keep returned
    cpu1 0
    taskset 1 ./work 0.2 2
    keep removed
    control --shutdown
done

name=last
control --capture=hook --start
# The opcontrol that started it may have ended before the daemon could read its mappings.
control --reset
daemon=$(cat /tmp/$name/lock)
kill -STOP $daemon
cpu1 1
taskset 2 ./work 0.03 1 &
sleep 0.5
taskset -p 1 $!
wait
kill -CONT $daemon
keep unwatched

./count-bpf >programs.running
kill -9 $daemon
sleep 2
./count-bpf >programs.killed
control --start
./work 0.2
keep restarted

cp $(which operf) /tmp
if su user -c 'cd; ./operf true' 2>denied; then exit 1; fi
sysctl kernel.perf_event_paranoid=2
cp work /tmp
su user -c 'cd; ./operf -d user ./work 0.2'
cp -r /tmp/user user

sysctl kernel.randomize_va_space=0
for name in hook snapshot; do
    operf -d /tmp/top --capture=$name ./work 0.1
    cp -r /tmp/top $name-top
done
"""


class Upkeep(booted.Guest, measured.Case):
    arch, script = "armhf", SCRIPT
    programs = {**booted.Guest.programs, "count-bpf": "count-bpf.c"}
    # With -icount, QEMU 7.2 can starve one CPU for ever while the other spins waiting for it.
    settings = {"GUEST_CPUS": "2", "GUEST_APPEND": "maxcpus=1", "GUEST_REPORTS": "no",
                "GUEST_QEMU": "", "GUEST_TIMEOUT": "300"}

    def check_cpu(self, change, cpu):
        for name in (f"{capture}-{change}" for capture in booted.CAPTURES):
            self.report_on_host(name, name, f"cpu:{cpu}")
            self.check_user_stacks(name, least=10)

    def test_cpu_that_was_offline_at_the_start(self):
        self.check_cpu("added", 1)

    def test_cpu_that_leaves_and_comes_back_at_once(self):
        self.check_cpu("returned", 1)

    def test_cpu_that_stays(self):
        self.check_cpu("removed", 0)

    def test_exec_on_an_unwatched_cpu_gives_no_wrong_names(self):
        session = f"--session-dir={self.shared / 'last-unwatched'}"
        self.assertGreater(self.health(session)["lost (mappings in doubt)"], 20)
        # Of a process that ends while the recorder attaches anew, nothing is known or claimed.
        self.assertEqual([stack for stack in self.folded(session) if "[unknown]" in stack and stack[0] != "[exited]"], [])

    def test_killed_daemon_leaves_no_program_and_starts_again(self):
        self.assertGreater(int(self.read("programs.running")), 0)
        self.assertEqual(int(self.read("programs.killed")), 0)
        self.report_on_host("last-restarted", "hook")
        self.check_user_stacks("hook", least=10)

    def test_stacks_at_the_top_of_the_address_space(self):
        """The kernel's snapshots of them have odd sizes."""
        for name in (f"{capture}-top" for capture in booted.CAPTURES):
            self.report_on_host(name, name)
            self.check_user_stacks(name, least=10)

    def test_user_is_told_of_the_setting_that_lets_them_record(self):
        advice = re.search(r'perf_event_paranoid is 3.*"(sysctl .*)"', self.read("denied"))
        self.assertIn(f"\n{advice[1]}\n", SCRIPT)
        self.report_on_host("user", "user")
        self.check_user_stacks("user", least=10)
