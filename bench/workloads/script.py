"""Keeps python3 busy with its parser, JSON, regular expressions and plain bytecode."""
import argparse
import ast
import difflib
import inspect
import json
import re

text = inspect.getsource(argparse)
for _ in range(12):
    tree = ast.parse(text)
    names = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)]
    json.loads(json.dumps([sorted(names)] * 20))
    re.findall(r"\b(\w+)\s*=\s*(\w+)", text)
    list(difflib.unified_diff(text.splitlines(), ast.unparse(tree).splitlines()))
