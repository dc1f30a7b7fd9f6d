"""Import every module of the installed vptz, including the GUI, and the extras' libraries."""

import importlib
import pkgutil
import sys

import vptz

EXTRA_MODULES = ["distributed", "gymnasium", "trax.client"]
OTHER_PLATFORM = "posix" if sys.platform == "win32" else "windows"
# vptz.sb3 needs Stable-Baselines3, and so PyTorch, which is too large for this check.
EXCLUDED_MODULES = {"vptz.__main__", "vptz.sb3", f"vptz.core.processes.{OTHER_PLATFORM}"}

package_names = {module.name for module in pkgutil.walk_packages(vptz.__path__, "vptz.")}
names = sorted(package_names - EXCLUDED_MODULES) + EXTRA_MODULES
for name in names:
    importlib.import_module(name)
print(f"imported {len(names)} modules")
