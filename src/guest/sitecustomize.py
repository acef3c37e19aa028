"""
Points Python packages that ship their own roots at the sandbox's, then gives way to the
sitecustomize that this one hides. Every interpreter runs it, so it imports next to nothing.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

FOLDER = __file__.rpartition("/")[0]
BUNDLE = FOLDER.rpartition("/")[0] + "/bundle.pem"

# A module, the attribute that names its roots, and what that becomes.
OVERRIDES = {
    "certifi": ("where", lambda: BUNDLE),
    "stripe": ("ca_bundle_path", BUNDLE),
}


def override(module: "Any") -> None:
    if module.__name__ in OVERRIDES:
        setattr(module, *OVERRIDES[module.__name__])


def override_after_loading(loader: "Any") -> None:
    execute = loader.exec_module

    def exec_module(module: "Any") -> None:
        execute(module)
        override(module)

    loader.exec_module = exec_module


class Finder:
    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name not in OVERRIDES:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    override_after_loading(spec.loader)
                return spec
        return None


def give_way() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != FOLDER]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


for early in OVERRIDES.keys() & sys.modules.keys():  # imported by a .pth file
    override(sys.modules[early])
sys.meta_path.insert(0, Finder())
give_way()
