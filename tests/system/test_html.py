"""The HTML report, used with a mouse and keys in headless Chromium."""
import collections
import random
import unittest

import browser
import made_up
import opwalk
from made_up import Run

ROW = 18
# Every stack in a graph, with the samples that end in it, by opening each frame.
STACKS = """(async () => {
    const stacks = [];
    const visit = (frame, path) => {
        const own = frame.children.reduce((left, child) => left - child.totals[0].count,
                                          frame.totals[0].count);
        if (own)
            stacks.push([path, own]);
        for (const child of frame.children)
            visit(child, [...path, page.profile.functions[child.func].name]);
    };
    visit(page.flame.root, []);
    return stacks;
})()"""


def demo():
    """100 samples. The worker thread runs in the second half of ten seconds."""
    return (Run(events=(made_up.CYCLES, made_up.OFF_CPU))
            .add("main heavy spin", 30, at=0).add("main heavy", 10, at=2)
            .add("main light spin", 10, at=3)
            .add("worker walk walk walk libc!write k!sys_write", 45, tid=11, comm="worker", at=8)
            .add("spin", 5, tid=11, comm="worker", at=10, end=made_up.NO_RULE)
            .add("main libc!sleep", period=1_500_000, event=1, at=5).tally(lost=1))


@unittest.skipUnless(browser.CHROMIUM, "needs chromium on PATH, or CHROMIUM")
class Page(made_up.Case):
    @classmethod
    def setUpClass(cls):
        cls.page = browser.Browser()
        cls.addClassCleanup(cls.page.close)

    def open(self, *argv):
        self.report("--format=html", "-o", "page.html", *argv)
        self.page.open(self.dir / "page.html")

    def show(self, run):
        run.save(self)
        self.open()

    def tearDown(self):
        self.assertEqual(self.page.seen("Runtime.exceptionThrown"), [])
        self.assertEqual([log for log in self.page.seen("Log.entryAdded")
                          if log["entry"]["level"] == "error"], [])
        self.assertEqual(len(self.page.seen("Network.requestWillBeSent")), 1)

    def frame(self, depth, across):
        return self.page.point("#frames", across, depth * ROW + ROW / 2)

    def tooltip(self, depth, across):
        self.page.hover(self.frame(depth, across))
        return " ".join(self.page.text("#tooltip").split())

    def colour(self, depth, across):
        return self.page.on("#frames", f"[...it.getContext('2d').getImageData(it.width * {across},"
                                       f"{depth * ROW + 2}, 1, 1).data]")

    def status(self):
        return self.page.text("#status").split(" · ")[0]

    def test_loss_and_truncation_are_in_view(self):
        self.show(demo())
        self.assertEqual(self.page.text("#health").split(),
                         ["101", "samples", "4.95%", "truncated", "0.98%", "lost"])
        self.assertIn("[truncated] total 5.00%", self.tooltip(2, 0.02))

    def test_tooltip_and_zoom(self):
        self.show(demo())
        self.assertEqual(self.tooltip(3, 0.2),
                         "heavy in demo total 40.00% (40 samples) self 10.00% (10 samples)")
        self.page.click(self.frame(3, 0.5))
        self.assertEqual(self.status(), "light")
        self.assertIn("spin in demo total 10.00%", self.tooltip(4, 0.95))
        self.assertEqual(self.page.text("#chosen"), "light")
        self.page.click("#reset")
        self.assertIn("walk", self.tooltip(4, 0.95))

    def test_keys(self):
        self.show(demo())
        self.page.click(self.frame(0, 0.5))
        self.page.press("ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight")
        self.assertEqual(self.status(), "light")
        self.page.press("ArrowLeft", "ArrowUp", "Enter")
        self.assertIn("main", self.tooltip(2, 0.95))
        self.page.press("Escape")
        self.assertIn("worker", self.tooltip(2, 0.95))
        self.page.press("i")
        self.assertRegex(self.tooltip(1, 0.2), "^(spin|sys_write) .* 45.00%")

    def test_search(self):
        self.show(demo())
        before = self.colour(4, 0.2)
        self.page.press("/", *"SPIN|walk")
        self.assertEqual(self.page.text("#matched"), "90.00% match")
        self.assertEqual([row[3] for row in self.page.table("#functions")], ["spin", "walk"])
        self.assertNotEqual(self.colour(4, 0.2), before)
        self.page.press("(")
        self.assertEqual(self.page.text("#matched"), "0.00% match")
        self.page.press("Escape")
        self.assertEqual(self.colour(4, 0.2), before)

    def test_table_sorts_and_counts_recursion_once(self):
        self.show(demo())
        self.assertIn(["45.00%", "45", "45.00%", "spin", "demo"], self.page.table("#functions")[:2])
        self.page.click("#functions th:nth-child(3) button")
        self.assertEqual(self.page.table("#functions")[0][2:4], ["50.00%", "main"])
        self.page.click("#functions th:nth-child(4) button")
        self.page.click("#functions th:nth-child(4) button")
        self.assertEqual([row[3] for row in self.page.table("#functions")[:3]], ["write", "worker", "walk"])
        self.page.click("#functions tbody tr:nth-child(3)")
        self.assertCountEqual(self.page.table("#callers"), [["45.00%", "walk"], ["45.00%", "worker"]])
        self.assertCountEqual(self.page.table("#callees"), [["45.00%", "walk"], ["45.00%", "write"]])

    def test_timeline_selects_time_and_threads(self):
        self.show(demo())
        self.page.drag(self.page.point("#activity", 0.1, 25), self.page.point("#activity", 0.9, 25))
        self.assertEqual(self.page.text("#selected"), "65 samples")
        self.assertAlmostEqual(float(self.page.on("#from", "it.value")), 1, delta=0.1)
        self.page.click("#lanes button:nth-child(3)")
        self.assertEqual(self.page.text("#selected"), "45 samples")
        self.assertIn("worker in demo total 100.00%", self.tooltip(2, 0.02))
        self.page.click("#lanes button:nth-child(2)", browser.SHIFT)
        self.assertEqual(self.page.text("#selected"), "65 samples")
        self.page.click("#select-all")
        self.assertEqual(self.page.text("#selected"), "100 samples")

    def test_choice_of_event(self):
        self.show(demo())
        self.page.on("#event", "it.focus()")
        self.page.press("ArrowDown")
        self.assertIn("sleep in libc.so total 100.00% (1.50 s)", self.tooltip(3, 0.5))
        self.assertIn("[sleeping]", self.tooltip(4, 0.5))

    def test_shares_follow_periods(self):
        self.show(Run().add("main long", period=3000).add("main short", period=1000))
        self.assertAlmostEqual(float(self.page.table("#functions")[0][0][:-1]), 75, delta=0.03)

    def test_differential_is_red_and_blue(self):
        Run().add("main grows", 20).add("main shrinks", 60).add("main goes", 20).save(self, "old")
        rebuilt = dict(program="/made-up/rebuilt/demo")
        Run().add("main grows", 160, **rebuilt).add("main shrinks", 40, **rebuilt).save(self)
        self.open("{", "session:old", "}", "{", "}")
        self.assertEqual(self.tooltip(3, 0.4), "grows in demo before 20.00% (20 samples) "
                                               "after 80.00% (160 samples) change +60.00 points")
        self.assertIn("goes", self.tooltip(3, 0.05))
        red, _, blue, _ = self.colour(3, 0.4)
        self.assertGreater(red, blue + 50)
        red, _, blue, _ = self.colour(3, 0.9)
        self.assertGreater(blue, red + 50)
        self.assertEqual(self.page.table("#functions")[0][:2], ["80.00%", "+60.00"])

    def test_names_stay_text(self):
        markup = "</script><img src=x onerror=alert(1)>\"';&amp;"
        run = Run(scope=markup).add([("/bin/a", "main", 0), ("/bin/a", markup, 0)], 2, comm="<b>")
        self.show(run.add([("/bin/a", "two\nlines\x1b\udcff", 0)], comm="<b>"))
        names = [row[3] for row in self.page.table("#functions")]
        self.assertEqual(names[:2], [markup, r"two\x0alines\x1b\xff"])
        self.assertEqual(self.page.text("#title"), markup)
        self.assertIn(markup, self.tooltip(3, 0.1))
        self.assertIn("<b> 10", self.page.text("#lanes"))
        self.assertEqual(self.page.evaluate("document.images.length"), 0)

    def test_deep_stack_scrolls(self):
        self.show(Run().add(["main", *["down"] * 1000, "bottom"]))
        self.page.on("#flame", "it.scrollTop = 1e6")
        self.page.hover(self.page.point("#flame", 0.5, self.page.on("#flame", "it.clientHeight") - 1.5 * ROW))
        self.assertIn("bottom", self.page.text("#tooltip"))

    def test_random_stacks_agree_with_folded(self):
        chance = random.Random(1)
        run = Run()
        for _ in range(1500):
            pid = chance.randrange(1, 400)
            stack = [chance.choice(("", "libc!l")) + chance.choice("abc")
                     for _ in range(chance.randint(1, 7))]
            run.add(stack, chance.randint(1, 300), f"/bin/p{pid % 3}", pid, comm=f"t{pid % 5}",
                    at=chance.random(), end=chance.choice((made_up.ENTRY, made_up.NO_RULE)))
        self.show(run)
        folded = self.folded()
        for direction in (1, -1):
            shown = collections.Counter()
            for path, count in self.page.evaluate(STACKS):
                shown[tuple(path[::direction])] += count
            self.assertEqual(shown, folded)
            self.page.click("#invert")
        for own, _, total, name, image in self.page.table("#functions"):
            stacks = {stack: count for stack, count in folded.items()
                      if name in stack and (image[:1] != "p" or image == stack[0])}
            whole = sum(folded.values()) / 100
            self.assertAlmostEqual(float(total[:-1]), sum(stacks.values()) / whole, delta=0.006)
            self.assertAlmostEqual(float(own[:-1]), sum(
                count for stack, count in stacks.items() if stack[-1] == name) / whole, delta=0.006)
        self.assertEqual(self.page.on("#lanes", "it.children.length"), 6)


if __name__ == "__main__":
    opwalk.main()
