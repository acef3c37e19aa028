"""An IPython extension that adds tables, charts' data and saved images to what is displayed.

It imports none of the packages concerned, which would slow the start of every kernel.
"""

import functools
import importlib.util
import math
import sys
from typing import Any

from IPython.core.formatters import BaseFormatter
from IPython.display import display

from .events import CHART_TYPE, DATA_TYPE


def plain(value: Any) -> Any:
    """The same in JSON's terms, which have no NaN."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "tolist") and type(listed := value.tolist()) is not type(value):
        return plain(listed)
    return str(value)


def is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


class Tables(BaseFormatter):
    def __call__(self, value: Any) -> Any:
        if not is_a(value, "pandas", "DataFrame"):
            return None
        return plain({name: column.tolist() for name, column in value.items()})


class Charts(BaseFormatter):
    def __call__(self, value: Any) -> Any:
        if not is_a(value, "matplotlib.figure", "Figure"):
            return None
        from .charts import describe_figure

        return plain(describe_figure(value))


def display_when_saved(image_class: Any) -> None:
    save = image_class.save

    @functools.wraps(save)
    def save_and_display(image: Any, fp: Any, *args: Any, **options: Any) -> None:
        save(image, fp, *args, **options)
        if isinstance(fp, str):
            display(image)

    image_class.save = save_and_display


class PillowFinder:
    """Waits for the import of Pillow."""

    def find_spec(self, name: str, *_: Any) -> Any:
        if name != "PIL.Image":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        execute = spec.loader.exec_module

        def execute_and_wrap(module: Any) -> None:
            execute(module)
            display_when_saved(module.Image)

        spec.loader.exec_module = execute_and_wrap
        return spec


def load_ipython_extension(shell: Any) -> None:
    formatter = shell.display_formatter
    formatter.formatters[DATA_TYPE] = Tables(parent=formatter)
    formatter.formatters[CHART_TYPE] = Charts(parent=formatter)
    sys.meta_path.insert(0, PillowFinder())
