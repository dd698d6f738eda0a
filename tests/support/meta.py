"""A few Meta instructions: the word that GNU as gives each, and what it is documented to do.

No hardware or emulator exists to check the second half against. Running them keeps the true stack.
"""
import struct

import elffile

MACHINE = 174
TEXT, STACK, STACK_SIZE = 0x10005000, 0x40000000, 0x2000
D0_RE0, D0_FRT, D1_RTP, A0_STP, A0_FRP, PC = 0, 8, 9, 16, 18, 24
PT_REGS_SIZE = 104


class Machine:
    """`functions` maps each C name to a list of instructions. The first function is the entry."""

    def __init__(self, functions, stack_size=STACK_SIZE):
        self.starts, self.code = {}, []
        for name, body in functions.items():
            self.starts[name] = TEXT + 4 * len(self.code)
            self.code += [(name, *instruction) for instruction in body]
        self.symbols = [("_" + name, self.starts[name], 4 * len(body))
                        for name, body in functions.items()]
        self.regs = [0] * 30
        self.regs[PC], self.regs[A0_STP] = TEXT, STACK + 64
        self.stack = bytearray(stack_size)
        self.callers = []

    def program(self, stripped=False, objects=()):
        words = [word(self, TEXT + 4 * i) if callable(word) else word
                 for i, (_, word, _) in enumerate(self.code)]
        return elffile.program(MACHINE, TEXT, struct.pack(f"<{len(words)}I", *words), TEXT,
                               [] if stripped else self.symbols, objects)

    def core(self, notes=b"", memory=()):
        return elffile.core(MACHINE, elffile.thread_note(7, self.regs) + notes,
                            [(STACK, bytes(self.stack)), *memory])

    def function_at(self, address):
        return self.code[(address - TEXT) // 4][0]

    def addresses(self):
        """The true stack, outermost first."""
        return (*self.callers, self.regs[PC])

    def names(self):
        return tuple(map(self.function_at, self.addresses()))

    def step(self):
        """Returns False at the instruction that ends the program."""
        action = self.code[(self.regs[PC] - TEXT) // 4][2]
        if action:
            self.regs[PC] += 4
            action(self)
        return bool(action)

    def run_to(self, name, offset=0):
        while self.regs[PC] != self.starts[name] + 4 * offset:
            assert self.step()

    def put(self, address, *words):
        struct.pack_into(f"<{len(words)}I", self.stack, address - STACK, *words)

    def get(self, address, count):
        return struct.unpack_from(f"<{count}I", self.stack, address - STACK)

    def enter(self, name):
        self.callers.append(self.regs[PC] - 4)
        self.regs[D1_RTP], self.regs[PC] = self.regs[PC], self.starts[name]

    def interrupt(self, from_user=False):
        """Saves a struct pt_regs, and leaves the frame pointer at it in __TBIBoingVec."""
        block = self.regs[A0_STP]
        self.put(block, from_user << 31, self.regs[PC], *self.regs[:16])
        self.put(block + 88, *self.regs[16:20])
        self.callers = [] if from_user else [*self.callers, self.regs[PC]]
        self.regs[A0_FRP], self.regs[A0_STP] = block, block + PT_REGS_SIZE
        self.regs[PC] = self.starts["__TBIBoingVec"]


def assign(word, reg, source, amount=0):
    def action(machine):
        machine.regs[reg] = machine.regs[source] + amount
    return word, action


def push(pairs):
    def action(machine):
        machine.put(machine.regs[A0_STP], *machine.regs[D0_FRT:D0_FRT + 2 * pairs])
        machine.regs[A0_STP] += 8 * pairs
    return [0xb72001e3, 0xb92000e8, 0xb92001e8, 0xb92003e8][pairs - 1], action


def reload_through_frame(pairs):
    def action(machine):
        machine.regs[D0_FRT:D0_FRT + 2 * pairs] = machine.get(machine.regs[A0_FRP], 2 * pairs)
        machine.regs[A0_FRP] += 8 * pairs
    return [0xc72041e3, 0xc92040e8, 0xc92041e8, 0xc92043e8][pairs - 1], action


def reload_below_stack_pointer(distance):
    def action(machine):
        machine.regs[D0_FRT:D0_FRT + 2] = machine.get(machine.regs[A0_STP] - distance, 2)
    return 0xc7200062 | (-distance // 8 & 0x3f) << 8, action


def grow(size):
    return assign(0x82000000 + 8 * size, A0_STP, A0_STP, size)


def shrink(size):
    return assign(0x8a000000 + 8 * size, A0_STP, A0_STP, -size)


def relative(opcode, name):
    return lambda machine, at: opcode | ((machine.starts[name] - at) // 4 & 0x7ffff) << 5


def call(name):
    return relative(0xab000014, name), lambda machine: machine.enter(name)


def load_return_pointer(name, word):
    return lambda machine, _: word | (machine.starts[name] >> 16 * (word & 1) & 0xffff) << 3


def call_absolute(name):
    return [(load_return_pointer(name, 0x03200005), lose_return_pointer),
            (load_return_pointer(name, 0xac200006), lambda machine: machine.enter(name))]


def call_indirect(name):
    return [(load_return_pointer(name, 0x03200005), lose_return_pointer),
            (load_return_pointer(name, 0x03200000), lose_return_pointer),
            (0xa3200aa0, lambda machine: machine.enter(name))]


def tail_call(name):
    def action(machine):
        machine.regs[PC] = machine.starts[name]
    return relative(0xa0000000, name), action


def lose_return_pointer(machine):
    machine.regs[D1_RTP] = 0x10000000


def do_return(machine):
    machine.regs[PC] = machine.regs[D1_RTP]
    assert machine.regs[PC] == machine.callers.pop() + 4


NOP = 0xa0fffffe, lambda machine: None
RETURN = 0xa32008a0, do_return
HALT = 0xa0000000, None  # a branch to itself
ALLOCATE = assign(0x80001001, A0_STP, A0_STP, 48)  # ADD A0StP,A0StP,D0Re0


def framed(body, pairs=1, size=0, leave=RETURN):
    return [assign(0x00203205, D0_FRT, A0_FRP), assign(0x86080026, A0_FRP, A0_STP), push(pairs),
            *[grow(size)] * bool(size), *body, reload_through_frame(pairs),
            assign(0x8e004026 | 8 * pairs << 6, A0_STP, A0_FRP, -8 * pairs),
            assign(0x80081805, A0_FRP, D0_FRT), leave]


def frameless(body, size=0):
    return [push(1), *[grow(size)] * bool(size), *body, reload_below_stack_pointer(size + 8),
            shrink(size + 8), RETURN]
