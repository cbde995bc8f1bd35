"""Runs one target in libFuzzer, on the instrumented build. Later arguments are for libFuzzer."""

import gc
import pickle
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["sion"], enable_loader_override=False):
    target, fixture = pickle.loads(Path(sys.argv.pop(1)).read_bytes())
    check = import_module(f"targets.{target}").check

instrumented = Path(atheris.__file__).parents[2] / "source"
for name, module in sys.modules.items():
    if name.startswith("sion.") and not Path(module.__file__).is_relative_to(instrumented):
        sys.exit(f"{name} is not the instrumented one: {module.__file__}")

gc.freeze()
atheris.Setup(sys.argv, partial(check, fixture))
atheris.Fuzz()
