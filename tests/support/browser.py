"""Headless Chromium on local files, driven through a pair of pipes with its DevTools protocol."""
import json
import os
import shutil
import subprocess
import tempfile

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium")
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe"]
KEY_CODES = {"Enter": 13, "Escape": 27, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39,
             "ArrowDown": 40}
SHIFT = 8
SETTLED = """new Promise((done, fail) => {
    const check = () => document.querySelector('[aria-busy="false"]') ? done() : setTimeout(check, 5);
    setTimeout(() => fail(new Error('the page was never drawn')), 20e3);
    check();
})"""


class Browser:
    def __init__(self, width=1400, height=900, scale=1):
        self.home = tempfile.TemporaryDirectory(prefix="opwalk-", ignore_cleanup_errors=True)
        flags = [*FLAGS, f"--user-data-dir={self.home.name}", *["--no-sandbox"] * (os.geteuid() == 0)]
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", CHROMIUM, *flags],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.unread, self.events, self.calls, self.session = b"", [], 0, {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")
        self.resize(width, height, scale)

    def close(self):
        self.process.terminate()
        self.process.communicate()
        self.home.cleanup()

    def receive(self):
        while b"\0" not in self.unread:
            chunk = self.process.stdout.read1()
            if not chunk:
                raise RuntimeError("Chromium has ended")
            self.unread += chunk
        text, _, self.unread = self.unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **params):
        self.calls += 1
        request = dict(id=self.calls, method=method, params=params, **self.session)
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while (reply := self.receive()).get("id") != self.calls:
            pass
        if "error" in reply:
            raise RuntimeError(f"{method}: {reply['error']}")
        return reply["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, awaitPromise=True,
                          returnByValue=True)
        if "exceptionDetails" in reply:
            raise RuntimeError(f"{expression}: {reply['result']}")
        return reply["result"].get("value")

    def resize(self, width, height, scale=1):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=scale, mobile=False)

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.resolve().as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()
        self.evaluate(SETTLED)

    def on(self, selector, expression):
        """Evaluates an expression of `it`, the first element that matches."""
        return self.evaluate(f"(it => {expression})(document.querySelector({json.dumps(selector)}))")

    def text(self, selector):
        return self.on(selector, "it.innerText")

    def table(self, selector):
        return self.on(selector, "[...it.tBodies[0].rows].map(r => [...r.cells].map(c => c.textContent))")

    def point(self, selector, across=0.5, down=8):
        """A share of the element's width across it, and a number of pixels down."""
        box = self.on(selector, "it.getBoundingClientRect().toJSON()")
        return dict(x=box["x"] + across * box["width"], y=box["y"] + down)

    def hover(self, point):
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **point)

    def drag(self, start, end, modifiers=0):
        self.hover(start)
        for kind, point in (("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end)):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1,
                      modifiers=modifiers, **point)
        self.evaluate(SETTLED)

    def click(self, target, modifiers=0):
        point = self.point(target) if isinstance(target, str) else target
        self.drag(point, point, modifiers)

    def press(self, *keys):
        for key in keys:
            typed = {"Enter": "\r"}.get(key, key if len(key) == 1 else "")
            for kind, text in (("keyDown", typed), ("keyUp", "")):
                self.call("Input.dispatchKeyEvent", type=kind, key=key, text=text,
                          windowsVirtualKeyCode=KEY_CODES.get(key, 0))
        self.evaluate(SETTLED)
