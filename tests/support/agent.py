"""
Runs inside a sandbox for support/sandbox.py. Each line of input is the repr() of some source
and its variables; each line of output tells the value of its last expression, or what it raised.
"""

import ast
import os
import sys
import traceback


def evaluate(source, scope):
    tree = ast.parse(source)
    last = tree.body.pop() if isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, "<test>", "exec"), scope)
    return last and eval(compile(ast.Expression(last.value), "<test>", "eval"), scope)


def main():
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(sys.stderr.fileno(), 1)
    scope = {}
    for line in requests:
        source, variables = ast.literal_eval(line)
        scope.update(variables)
        try:
            reply = (None, evaluate(source, scope))
        except Exception as error:
            reply = (type(error).__name__, traceback.format_exc())
        print(ascii(reply), file=replies, flush=True)


main()
