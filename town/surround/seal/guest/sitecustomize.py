"""Python imports this as it starts. It installs Town's hooks, and runs the module that it hides."""

import importlib.machinery
import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_hidden = importlib.machinery.PathFinder.find_spec(__name__, [path for path in sys.path if path != _HERE])
_hooks = importlib.import_module("town_guest.hooks")
_hooks.install()
try:
    if _hidden and _hidden.loader:
        sys.modules[__name__] = importlib.util.module_from_spec(_hidden)
        _hidden.loader.exec_module(sys.modules[__name__])
finally:
    _hooks.begin()
