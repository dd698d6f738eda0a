"""Bash completion, under the real bash-completion, from the tools' real --help."""
import pathlib
import re
import shutil
import unittest

import opwalk

FRAMEWORK = pathlib.Path("/usr/share/bash-completion/bash_completion")
COMPLETE = f"""
    . {FRAMEWORK} && . "./completions/$2"
    COMP_LINE=$1 COMP_POINT=${{#1}} COMP_WORDS=("${{@:2}}") COMP_CWORD=$(($# - 2))
    $(complete -p "$2" | cut -d' ' -f3) "$2"
    printf '%s\\n' "${{COMPREPLY[@]}}"
"""


@unittest.skipUnless(FRAMEWORK.exists(), "needs bash-completion")
class Completion(opwalk.Case):
    def complete(self, line):
        words = re.findall(r"[^ =]+|=|(?<= )$", line)
        (self.dir / "completions").mkdir(exist_ok=True)
        shutil.copy(opwalk.SOURCE / "completion/opwalk", self.dir / "completions" / words[0])
        return set(self.run_tool("bash", "-c", COMPLETE, "bash", line, *words).stdout.split())

    def test_every_option_of_usage_is_offered(self):
        for tool in ("operf", "opcontrol", "ocount", "ophelp", "opreport", "opannotate", "opgprof",
                     "oparchive", "opimport"):
            listed = set(re.findall(r"[\[|](--[a-z-]+)", self.run_tool(tool, "--usage").stdout))
            self.assertEqual(self.complete(f"{tool} --"), listed, tool)

    def test_values(self):
        self.assertEqual(self.complete("opreport --format=h"), {"html"})
        self.assertEqual(self.complete("opreport -D "), {"none", "normal", "smart"})
        self.assertEqual(self.complete("opreport --merge cpu,t"), {"cpu,tid", "cpu,tgid"})
        self.assertEqual(self.complete("opreport --session-dir ho"), {"home"})
        self.assertEqual(self.complete("operf --capture=s"), {"snapshot"})
        self.assertEqual(self.complete("operf -e TIMER,page"), {"TIMER,PAGE_FAULTS"})
        self.assertEqual(self.complete("ophelp -c me"), {"metag/meta2"})

    def test_command_follows_the_options(self):
        self.assertIn("opreport", self.complete("operf -e TIMER --callgraph=4 -a oprep"))


if __name__ == "__main__":
    opwalk.main()
