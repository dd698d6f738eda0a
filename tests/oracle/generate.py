#!/usr/bin/env python3
"""Prints a random C program that has every shape of frame that compilers make.

usage: generate.py SEED [ROUNDS]

The program runs some tens of thousands of instructions a round. With -DINTERWORK it mixes ARM and
Thumb functions. It handles SIGUSR1 at any instruction once it has raised the first one itself.
"""
import random
import sys

PRELUDE = """\
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef INTERWORK
#define MODE(name) __attribute__((target(name)))
#else
#define MODE(name)
#endif
#define APART __attribute__((noinline))
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

typedef unsigned u;
struct wide { u part[9]; };
volatile u sink;
volatile double real = 1.5;
static jmp_buf *escape;
"""

MAIN = """
static void handle(int number) { sink += %(leaf)s(number) + %(caller)s(sink & 7); }
static void handle_info(int number, siginfo_t *info, void *context) { handle(info->si_signo); }
APART __attribute__((noreturn)) void finish(u x) { sink = %(leaf)s(x); exit(0); }

int main(int argc, char **argv)
{
\tstruct sigaction action = { .sa_flags = SA_NODEFER | %(flags)s, %(handler)s };
\tu x = argc;

\tsigaction(SIGUSR1, &action, NULL);
\traise(SIGUSR1);
\tfor (u round = 0; round < %(rounds)d; round++) {
%(calls)s
\t}
\tif (sink != 1) finish(x); /* if main never returned, Clang for ARM would not save lr */
\treturn 0;
}
"""

FUNCTIONS = 36
CALL_BUDGET = 12  # the calls that one call may lead to


class Program:
    """Functions call only earlier ones, or themselves a few times, so every program ends."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.parts = [PRELUDE]
        self.costs = {}
        self.spent = 0
        self.names = 0

    def name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def number(self):
        return f"{self.random.getrandbits(self.random.choice([3, 8, 16, 32])) | 1}u"

    def define(self, result, name, parameters, body, attributes="APART"):
        linkage = self.random.choice(["static ", ""])
        mode = self.random.choice(["arm", "thumb"])
        self.parts.append(f'{linkage}{attributes} MODE("{mode}") {result} {name}({parameters})\n'
                          f"{{\n\t{body}\n}}\n")
        return name

    def callee(self):
        affordable = [name for name, cost in self.costs.items()
                      if self.spent + cost <= CALL_BUDGET]
        name = self.random.choice(affordable[-12:] or list(self.costs)[:3])
        self.spent += self.costs[name]
        return name

    def call(self, argument="x"):
        return f"{self.callee()}({argument} + {self.number()})"

    def arithmetic(self):
        return f"x = (x * {self.number()}) ^ (x >> {self.random.randint(1, 15)});"

    def plain_call(self):
        return f"x += {self.call()};"

    def branch(self):
        return f"if (x & {1 << self.random.randint(0, 5)}) {{ {self.statement()} }} " \
               f"else {{ {self.arithmetic()} }}"

    def loop(self):
        return f"for (u i = x & 1; i < 2 + (sink & 1); i++) {{ x += {self.call('i')}; }}"

    def early_return(self):
        result = self.random.choice([self.number, self.call])()
        return f"if ((x & 3) == {self.random.randint(0, 3)}) return {result};"

    def array(self):
        size = self.random.choice([8, 40, 200, 1000, 4100, 5000, 40000, 70000, 200000])
        return f"{{ char a[{size}]; a[x % {size}] = x; KEEP(a); {self.plain_call()} KEEP(a); }}"

    def leaf_array(self):
        size = self.random.choice([3, 20, 300, 10000])
        return f"{{ volatile u a[{size}]; a[x % {size}] = x; x += a[x % {size}]; }}"

    def aligned(self):
        return f"{{ _Alignas({self.random.choice([32, 64, 256])}) u a[4] = {{ x }}; KEEP(a); " \
               f"x += {self.call('a[0]')}; }}"

    def alloca(self):
        return f"{{ char *p = __builtin_alloca(x % 300 + 1); *p = x; KEEP(p); {self.plain_call()} }}"

    def variable_array(self):
        return f"for (u i = 0; i < 2; i++) {{ u a[x % 40 + 1]; a[0] = x; KEEP(a); " \
               f"x += {self.call('a[0]')}; }}"

    def pressure(self):
        count = self.random.randint(3, 14)
        loads = " ".join(f"u v{i} = sink + {i};" for i in range(count))
        uses = " ".join(f"x = x * v{i} + {i};" for i in range(count))
        return f"{{ {loads} {self.random.choice([self.plain_call, self.arithmetic])()} {uses} }}"

    def floats(self):
        return f"{{ double a = real * (x & 255), b = real + a; {self.plain_call()} " \
               f"x += (u)(a * real + b); }}"

    def division(self):
        return self.random.choice([
            "x += x / (sink % 7 + 1);",
            "x += (u)(((unsigned long long)x << 20) / (sink % 99 + 3));",
            "x += (u)((long long)x * -77777 % (int)(sink % 99 + 3));"])

    def switch(self):
        count = self.random.choice([5, 8, 13])
        cases = " ".join(
            f"case {i}: {self.random.choice([self.arithmetic, self.early_return, self.plain_call])()}"
            f"{self.random.choice([' break;', ' break;', ''])}" for i in range(count))
        selector = self.random.choice([f"x % {count}", "x & 15"])
        return f"switch ({selector}) {{ {cases} }}"

    def computed_goto(self):
        a, b, end = (self.name("label") for _ in range(3))
        return f"{{ static void *const to[] = {{ &&{a}, &&{b}, &&{end} }}; goto *to[x % 3]; " \
               f"{a}: {self.plain_call()} {b}: {self.arithmetic()} {end}: sink = x; }}"

    def pointer(self):
        table = self.name("table")
        self.parts.append(f"u (*volatile {table}[])(u) = {{ {self.callee()}, {self.callee()} }};\n")
        return self.random.choice([f"x += {table}[x & 1](x);",
                                   f"if (x & 8) return {table}[x & 1](x);"])

    def variadic(self):
        name = self.define("u", self.name("variadic"), "int count, ...",
                           "va_list list; u x = 0; va_start(list, count); "
                           "while (count--) x += va_arg(list, u); va_end(list); "
                           f"return {self.random.choice([self.call(), 'x'])};")
        count = self.random.randint(1, 9)
        return f"x += {name}({count}{', x' * count});"

    def many_arguments(self):
        count = self.random.randint(5, 11)
        name = self.define("u", self.name("many"), ", ".join(f"u a{i}" for i in range(count)),
                           f"return {self.call('a0')} + "
                           + " * ".join(f"a{i}" for i in range(count)) + ";")
        return f"x += {name}({', '.join(f'x + {i}' for i in range(count))});"

    def by_value(self):
        name = self.define("struct wide", self.name("wide"), "u x, struct wide w",
                           f"w.part[x % 9] = {self.call()}; return w;")
        return f"x += {name}(x, (struct wide){{ {{ x, 2 }} }}).part[1];"

    def cold(self):
        name = self.define("void", self.name("cold"), "u x", f"sink = {self.call()};",
                           "APART __attribute__((cold))")
        return f"if (__builtin_expect(x % 3 == 0, 0)) {{ {name}(x); x += sink; }}"

    def no_return(self):
        fail = self.define("void", self.name("fail"), "u x",
                           f"sink = {self.call()}; _longjmp(*escape, 1);",
                           "APART __attribute__((noreturn))")
        risky = self.define("u", self.name("risky"), "u x",
                            f"if (x & 1) {fail}(x); {self.plain_call()} "
                            f"if (x & 2) {fail}(x + 1); return x;")
        guard = self.define("u", self.name("guard"), "u x",
                            "jmp_buf here, *outer = escape; escape = &here; "
                            f"if (!_setjmp(here)) sink = {risky}(x); escape = outer; return sink;")
        return f"x += {guard}(x);"

    def recursion(self):
        name = self.name("recurse")
        again = self.random.choice([f"{name}(x + 1, n - 1) ^ sink", f"{name}(x * 3, n - 1)",
                                    f"{name}(x, n - 1) - {name}(x + 1, n / 4)"])
        self.define("u", name, "u x, u n", f"if (!n) return {self.call()}; return {again};")
        self.spent += 3
        return f"x += {name}(x, x % 4);"

    def library(self):
        compare = self.define("int", self.name("compare"), "const void *a, const void *b",
                              f"return {self.call('*(const u *)a')} & 1 ? -1 : *(const u *)b & 1;")
        self.spent += 4
        return self.random.choice([
            f"{{ u a[] = {{ x, 5, sink }}; qsort(a, 3, sizeof(u), {compare}); x += a[0]; }}",
            '{ char a[32]; x += snprintf(a, sizeof(a), "%u", x) + strlen(a); }',
            "{ char *p = malloc(x % 200 + 1); memset(p, 1, x % 200); KEEP(p); free(p); }",
            "if (x % 4 == 0) raise(SIGUSR1);"])

    def statement(self):
        return self.random.choice([
            self.arithmetic, self.plain_call, self.plain_call, self.branch, self.loop,
            self.early_return, self.array, self.leaf_array, self.aligned, self.alloca,
            self.variable_array, self.pressure, self.floats, self.division, self.switch,
            self.pointer, self.variadic, self.many_arguments, self.by_value, self.cold,
            self.no_return, self.recursion, self.library])()

    def add_function(self, statements, result):
        name = self.name("f")
        self.define("u", name, "u x", "\n\t".join([*statements, f"return {result};"]))
        self.costs[name] = self.spent + 1
        self.spent = 0
        return name

    def add_random_function(self):
        # An early return at the top is what compilers shrink-wrap.
        statements = [self.early_return()] if self.random.random() < 0.3 else []
        statements += [self.statement() for _ in range(self.random.randint(0, 3))]
        if self.random.random() < 0.08:
            statements = [self.computed_goto()]
        self.add_function(statements, self.call() if self.random.random() < 0.4 else "x")

    def text(self, rounds):
        leaf = self.add_function([self.arithmetic()], "x")
        self.add_function([self.leaf_array()], "x")
        self.add_function([self.arithmetic(), self.division()], "x")
        caller = self.add_function([self.plain_call()], "x + 1")
        while len(self.costs) < FUNCTIONS:
            self.add_random_function()
        with_info = self.random.random() < 0.5
        calls = "\n".join(f"\t\tx = x * 5 + {name}(x >> 3) + round;" for name in self.costs)
        return "\n".join(self.parts) + MAIN % dict(
            leaf=leaf, caller=caller, rounds=rounds, calls=calls,
            flags="SA_SIGINFO" if with_info else "0",
            handler=".sa_sigaction = handle_info" if with_info else ".sa_handler = handle")


def generate(seed, rounds=3):
    return Program(seed).text(rounds)


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 3:
        sys.exit(__doc__)
    print(generate(*map(int, sys.argv[1:])))
