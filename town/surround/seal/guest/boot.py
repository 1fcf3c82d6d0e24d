"""Stands in front of a script where -S, -I or -E would keep Python from importing `sitecustomize`."""

import importlib
import os
import runpy
import sys

if __name__ == "__main__":
    here = os.path.dirname(os.path.abspath(__file__))
    adds_folder = sys.path[0] == os.path.realpath(here)
    sys.path[:adds_folder] = [here]
    hooks = importlib.import_module("town_guest.hooks")
    del sys.argv[0], sys.path[0]
    hooks.install()
    hooks.begin()
    if sys.argv[0] == "-c":
        sys.path[:0] = [""] * adds_folder
        exec(sys.argv.pop(1), {"__name__": "__main__"})
    elif sys.argv[0] == "-m":
        sys.path[:0] = [os.getcwd()] * adds_folder
        runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
    else:
        sys.path[:0] = [os.path.dirname(os.path.realpath(sys.argv[0]))] * adds_folder
        runpy.run_path(sys.argv[0], run_name="__main__")
