import subprocess
import sys

PROGRAM = """
import importlib, pkgutil, sys
before = set(sys.modules)
import dicomnode.core
for module in pkgutil.walk_packages(dicomnode.core.__path__, "dicomnode.core."):
    importlib.import_module(module.name)
print(*set(sys.modules) - before)
"""


def test_the_core_loads_only_the_standard_library():
    loaded = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).split()
    assert "dicomnode.core.response" in loaded
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"dicomnode"}
