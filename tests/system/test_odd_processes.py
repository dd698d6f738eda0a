"""What a recorder must outlast: hoarded files, endless mappings, reused ids and inodes."""
import json
import time

import opwalk
import recording
from procfs import status_bytes
from recording import samples


class Odd(recording.DaemonCase):
    def setUp(self):
        super().setUp()
        self.program = self.compile("odd.c", "-pthread")

    def test_a_process_that_maps_many_files_leaves_descriptors_for_others(self):
        other = self.compile("odd.c", "-pthread", output="other")
        script = f"mkfifo held; {self.program} files 1500 <>held | (read line; {other} work; echo >held)"
        self.run_tool("prlimit", "--nofile=1024", "operf", "sh", "-c", script)
        stacks = {stack: count for stack, count in self.folded().items() if stack[:2] == ("other", "_start")}
        self.assert_about(samples(stacks, "main", "work"), 100)

    def test_mappings_that_are_gone_are_forgotten(self):
        if "ASAN_OPTIONS" in self.env:
            self.skipTest("AddressSanitizer holds on to freed memory")
        target = self.start_waiting(self.program, "regions", 200000)
        operf = self.start_operf("--pid", target.pid)
        time.sleep(0.2)
        before = status_bytes(operf.pid, "RssAnon")
        print(file=target.stdin, flush=True)
        target.stdout.readline()
        recording.wait_until(lambda: status_bytes(operf.pid, "RssAnon") - before < 5 << 20, 5)
        self.release(target)
        self.assertEqual(operf.wait(30), 0)
        self.assert_about(samples(self.folded(), "main", "work"), 100)

    def test_a_deleted_program_is_let_go(self):
        operf = self.start_operf("sh", "-c", f"{self.program} work; rm {self.program}; echo done; read line")
        operf.stdout.readline()
        recording.wait_until(lambda: str(self.program) not in self.run_tool("ls", "-l", f"/proc/{operf.pid}/fd", status=None).stdout, 10)
        self.release(operf)
        self.assert_about(samples(self.folded(), "main", "work"), 100)

    def test_a_thread_inherits_the_name_of_one_that_ran_before_the_recording(self):
        target = self.start_waiting(self.program, "heir")
        operf = self.start_operf("--capture=snapshot", "--pid", target.pid)
        self.release(target)
        self.assertEqual(operf.wait(30), 0)
        threads = json.loads(self.run_tool("opreport", "--format=json").stdout)["threads"]
        self.assertEqual({thread["comm"] for thread in threads if thread["tid"] != target.pid}, {"pool"})

    def test_a_deleted_library_whose_code_comes_first_keeps_its_names(self):
        """That is how libraries are laid out on ARM and MIPS."""
        library = self.compile("plugin.c", "-shared", "-fPIC", "-Wl,-z,noseparate-code")
        self.run_tool("operf", "sh", "-c", f"sleep 1 | {self.program} deleted {library}")
        self.assert_about(samples(self.folded(), "entry", "first"), 100)

    def test_a_stranger_that_gets_an_ended_processs_id_stays_out(self):
        stranger = self.compile("odd.c", "-pthread", output="stranger")
        script = f"""mkfifo gate; {self.program} heir <>gate & pid=$!
            opcontrol --start --pid=$pid; echo >gate; wait; sleep 0.1
            echo $((pid - 1)) >/proc/sys/kernel/ns_last_pid
            sh -c 'test $$ = '$pid' && exec {stranger} work' && opcontrol --shutdown"""
        self.run_tool("unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script)
        # In a namespace, a task that has been reaped has no id for its last microseconds.
        self.assertEqual({stack[0] for stack in self.folded()} - {"[exited]"}, {"odd"})

    def test_a_file_of_another_file_system_is_not_taken_for_a_program_that_is_gone(self):
        """Each tmpfs numbers its inodes from the start."""
        inner = self.compile("odd.c", "-pthread", "-static", output="inner")
        outer = self.compile("odd.c", "-pthread", "-static", "-Dwork=wrong", output="outer")
        (self.dir / "place").mkdir()
        install = "mount -t tmpfs none place; cp {} place/program".format
        command = f"echo ready; read line; unshare --mount sh -c '{install(inner)}; place/program work'; echo done"
        operf = self.start_operf("sh", "-c", command,
                                 prefix=("unshare", "--mount", "sh", "-c", f'{install(outer)}; exec "$@"', "sh"))
        self.finish_while_stopped(operf)
        stacks = self.folded()
        self.assertGreater(samples(stacks, "program"), 20)
        self.assertEqual([stack for stack in stacks if stack[0] == "program" and "wrong" in stack], [])


if __name__ == "__main__":
    opwalk.main()
