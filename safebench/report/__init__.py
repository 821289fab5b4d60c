"""From run folders to tables, plots and a page."""

import sys
from types import ModuleType
from typing import Any


class _CallablePackage(ModuleType):
    """Once it is imported, this package takes the place of the function `safebench.report`."""

    def __call__(self, *folders: Any, **options: Any) -> Any:
        from safebench.report.build import report

        return report(*folders, **options)


sys.modules[__name__].__class__ = _CallablePackage
