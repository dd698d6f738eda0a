"""Tests that count samples of the running machine.

A virtual machine can be taken away for longer than a test samples, so a count that is out of its
range is measured again, and the log says so. Nothing else is: a false frame, a wrong name, an
inexact total or a crash fails at once.
"""
import contextlib
import functools
import sys

import opwalk

REPEATS = 2


class Miscount(AssertionError):
    pass


def of_a_range(assertion):
    def check(*arguments, **options):
        try:
            assertion(*arguments, **options)
        except AssertionError as failure:
            raise Miscount(failure) from None
    return check


class Case(opwalk.Case):
    assertAlmostEqual = of_a_range(opwalk.Case.assertAlmostEqual)
    assertGreater = of_a_range(opwalk.Case.assertGreater)
    assertGreaterEqual = of_a_range(opwalk.Case.assertGreaterEqual)
    assertLess = of_a_range(opwalk.Case.assertLess)
    assertLessEqual = of_a_range(opwalk.Case.assertLessEqual)

    def __init__(self, name):
        super().__init__(name)
        test = getattr(self, name)
        setattr(self, name, functools.wraps(test)(functools.partial(self.measure, test)))

    def measure(self, test):
        for _ in range(REPEATS):
            try:
                return test()
            except Miscount as failure:
                print(f"measuring again: {test.__name__}: {str(failure)[:200]!r}", file=sys.stderr)
            self.start_over()
        return test()

    def start_over(self):
        self.doCleanups()
        vars(self).pop("run_tool", None)
        self.setUp()

    @contextlib.contextmanager
    def subTest(self, *label, **labels):
        """Unlike unittest's, this lets the failure through to measure()."""
        try:
            yield
        except AssertionError as failure:
            failure.add_note(f"in {label} {labels}")
            raise
