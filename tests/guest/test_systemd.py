"""The installed unit, unchanged, under Debian's systemd."""
import booted
import measured

SCRIPT = """
show() { systemctl show oprofiled --value --property=$1; }
await_daemon() { until opcontrol --status | grep -q 'Daemon running'; do sleep 0.2; done; }
# The program is another user's secret, in a home folder.
record() {
    await_daemon
    su user -c '/home/user/work 0.5'
    opcontrol --dump
    copy_session /var/lib/oprofile $1
    opcontrol --reset
}
trap 'journalctl --unit=oprofiled | tee journal' EXIT
chmod 755 .
mkdir -p /home/user
cp work /home/user
chown -R 1000 /home/user
chmod -R go= /home/user

systemctl enable --now /opt/opwalk/lib/systemd/system/oprofiled.service
record started
cp /proc/$(show MainPID)/status status
kill -9 $(show MainPID)
until [ $(show NRestarts) = 1 ]; do sleep 0.2; done
record restarted
su user -c '/home/user/work 0.5'
systemctl stop oprofiled
show Result >result
copy_session /var/lib/oprofile stopped
ls /var/cache/opwalk >cache

# The narrower set of capabilities, which the unit has in a comment.
sysctl kernel.perf_event_paranoid=2
mkdir /etc/systemd/system/oprofiled.service.d
(printf '%s\\n' [Service] CapabilityBoundingSet=; systemctl cat oprofiled | sed -n 's/^# Capab/Capab/p') >narrow.conf
cp narrow.conf /etc/systemd/system/oprofiled.service.d
systemctl daemon-reload
systemctl start oprofiled
record narrow
cp /proc/$(show MainPID)/status narrow.status
"""
CAPABILITIES = {"DAC_READ_SEARCH": 2, "SYS_PTRACE": 19, "SYS_ADMIN": 21, "SYSLOG": 34,
                "PERFMON": 38, "BPF": 39, "CHECKPOINT_RESTORE": 40}


class Systemd(booted.Guest, measured.Case):
    arch, script = "arm64", SCRIPT
    settings = {"GUEST_SYSTEMD": "1", "GUEST_MEMORY": "1024", "GUEST_REPORTS": "no",
                "GUEST_QEMU": "-icount shift=3"}

    def check_session(self, name):
        health = self.health(f"--session-dir={self.shared / name}")
        self.assertEqual((health["capture"], health["lost"]), ("hook", 0), health)
        self.report_on_host(name, f"hook-{name}")
        self.check_user_stacks(f"hook-{name}")
        self.check_kernel_stacks(f"hook-{name}")

    def check_confinement(self, name, *capabilities):
        wanted = ("DAC_READ_SEARCH", "SYS_PTRACE", "SYSLOG", *capabilities)
        for line in (f"CapEff:\t{sum(1 << CAPABILITIES[each] for each in wanted):016x}",
                     "NoNewPrivs:\t1", "Seccomp:\t2"):
            self.assertIn(line, self.read(name))

    def test_records_in_its_sandbox(self):
        self.check_session("started")
        self.check_confinement("status", "SYS_ADMIN")
        self.assertIn("kallsyms", self.read("cache"))
        self.assertNotIn("warning", self.read("journal"))

    def test_comes_back_after_a_kill(self):
        self.check_session("restarted")

    def test_stop_keeps_the_last_samples(self):
        self.assertEqual(self.read("result"), "success\n")
        self.check_session("stopped")

    def test_narrower_capabilities_do_at_paranoid_2(self):
        self.check_session("narrow")
        self.check_confinement("narrow.status", "BPF", "PERFMON", "CHECKPOINT_RESTORE")
