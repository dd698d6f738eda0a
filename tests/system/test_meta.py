"""Meta walks, on ELF and core files built here. Nothing in them came from a Meta machine."""
import collections
import random

import elffile
import meta
import opwalk
from meta import HALT, NOP, RETURN, call, framed, frameless


def sample_program():
    return {
        "_start": [call("main"), HALT],
        "main": framed([call("no_record"), *meta.call_absolute("wide"), call("hands_on")], size=16),
        "no_record": frameless([call("leaf"), *meta.call_indirect("sized")], size=24),
        "wide": framed([call("leaf"), call("no_record")], pairs=4, size=800),
        "hands_on": framed([call("leaf")], pairs=2, leave=meta.tail_call("leaf")),
        "sized": framed([meta.ALLOCATE, call("leaf")], pairs=3),
        "leaf": [NOP, meta.grow(8), NOP, meta.shrink(8), RETURN],
    }


def kernel():
    return {**sample_program(),
            "__TBIBoingVec": [*meta.call_indirect("do_IRQ"), (0xa3ffffff, None)],
            "do_IRQ": framed([call("leaf")])}


class Meta(opwalk.Case):
    def write_program(self, machine, **options):
        (self.dir / "program").write_bytes(machine.program(**options))

    def process_core(self, machine):
        return machine.core(elffile.process_note(7, "program") + elffile.files_note(
            meta.TEXT, meta.TEXT + 0x10000, elffile.TEXT_OFFSET, self.dir / "program"))

    def stacks(self, cores, *options):
        for number, core in enumerate(cores):
            (self.dir / f"core{number}").write_bytes(core)
        self.run_tool("opimport", *options, *(f"core{number}" for number in range(len(cores))))
        return {tuple(name.removesuffix("_[k]") for name in stack[1:]): count
                for stack, count in self.folded().items()}

    def kernel_stacks(self, *cores, options=()):
        return self.stacks(cores, "--vmlinux=program", *options)

    def run_through(self, machine, dump):
        cores, truth = [], collections.Counter()
        while not cores or machine.step():
            cores.append(dump(machine))
            truth[machine.names()] += 1
        return cores, dict(truth)

    def test_every_instruction_of_a_process(self):
        machine = meta.Machine(sample_program())
        self.write_program(machine)
        cores, truth = self.run_through(machine, self.process_core)
        self.assertGreater(len(cores), 80)
        self.assertEqual(self.stacks(cores), truth)

    def test_every_instruction_of_firmware(self):
        machine = meta.Machine(sample_program())
        self.write_program(machine)
        cores, truth = self.run_through(machine, meta.Machine.core)
        self.assertEqual(self.kernel_stacks(*cores), truth)

    def test_stripped_program(self):
        machine = meta.Machine(sample_program())
        self.write_program(machine, stripped=True)
        cores, truth = self.run_through(machine, self.process_core)
        depths = collections.Counter()
        for stack, count in self.stacks(cores).items():
            self.assertNotIn("[truncated]", stack)
            depths[len(stack)] += count
        self.assertEqual(depths, collections.Counter(
            len(stack) for stack in collections.Counter(truth).elements()))

    def test_program_is_found_by_its_name(self):
        machine = meta.Machine(sample_program())
        self.write_program(machine)
        machine.run_to("leaf")
        self.assertEqual(self.stacks([machine.core(elffile.process_note(7, "program"))]),
                         {("_start", "main", "no_record", "leaf"): 1})

    def test_caller_is_the_call_itself(self):
        machine = meta.Machine({"_start": [call("fails"), HALT],
                                "fails": framed([call("halts")])[:4], "halts": [HALT]})
        self.write_program(machine)
        machine.run_to("halts")
        self.assertEqual(self.kernel_stacks(machine.core()), {("_start", "fails", "halts"): 1})

    def interrupted(self, from_user):
        machine = meta.Machine(kernel())
        self.write_program(machine)
        machine.run_to("sized", 4)
        machine.step()
        machine.interrupt(from_user)
        machine.run_to("leaf", 2)
        return machine

    def test_interrupt_of_the_kernel(self):
        self.assertEqual(self.kernel_stacks(self.interrupted(from_user=False).core()), {
            ("_start", "main", "no_record", "sized", "leaf", "__TBIBoingVec", "do_IRQ", "leaf"): 1})

    def test_interrupt_of_user_mode_ends_the_walk(self):
        self.assertEqual(self.kernel_stacks(self.interrupted(from_user=True).core()),
                         {("__TBIBoingVec", "do_IRQ", "leaf"): 1})

    def test_user_and_kernel_walks_have_one_depth_limit(self):
        machine = meta.Machine({"_start": [call("again"), HALT], "again": framed([call("again")])},
                               stack_size=0x4000)
        self.write_program(machine)
        for _ in range(4 * 1100):
            machine.step()
        for options, stack in ([], ("[truncated]", *["again"] * 1025)), \
                (["--callgraph=3"], ("again",) * 4):
            self.assertEqual(self.stacks([self.process_core(machine)], *options), {stack: 1})
            self.assertEqual(self.kernel_stacks(machine.core(), options=options), {stack: 1})

    def test_kernel_walk_stays_in_its_stack(self):
        machine = meta.Machine(sample_program(), stack_size=0x4000)
        self.write_program(machine, objects=[("_init_thread_union", 0, 0x2000)])
        machine.regs[meta.A0_STP] = meta.STACK + 0x2000 - 24
        machine.run_to("leaf")
        self.assertEqual(self.kernel_stacks(machine.core()),
                         {("[truncated]", "main", "no_record", "leaf"): 1})

    def test_damaged_stack_gives_no_false_caller(self):
        machine = meta.Machine(sample_program())
        self.write_program(machine)
        machine.run_to("sized", 4)
        machine.run_to("leaf")
        truth, intact, cores = machine.names(), bytes(machine.stack), []
        noise = random.Random(1)
        for address in range(meta.STACK, machine.regs[meta.A0_STP], 4):
            for value in (0, 3, address, meta.TEXT + 2, meta.TEXT + 12, noise.getrandbits(32)):
                machine.stack[:] = intact
                machine.put(address, value)
                cores.append(machine.core())
        stacks = self.kernel_stacks(*cores)
        self.assertGreater(len(stacks), 2)
        for stack in stacks.keys() - {truth}:
            self.assertEqual(stack, ("[truncated]", *truth[1 - len(stack):]))


if __name__ == "__main__":
    opwalk.main()
