"""Makes deprecation warnings errors if the project's code causes them.

Python imports this module at start-up when its directory is on PYTHONPATH. PYTHONWARNINGS cannot
do the same, because it matches only exact module names.
"""

import warnings

PROJECT_MODULES = r"(vptz|support|tests|test_\w+|conftest|__main__)(\.|$)"


class _MatchDeprecations(type):
    def __subclasscheck__(cls, category):
        # By name, because some (NumPy's VisibleDeprecationWarning) derive from UserWarning.
        names = (base.__name__ for base in category.__mro__)
        return any("Deprecat" in name or name == "FutureWarning" for name in names)


class AnyDeprecationWarning(Warning, metaclass=_MatchDeprecations):
    """In a warning filter, matches the standard deprecation categories and libraries' own."""


warnings.filterwarnings("error", category=AnyDeprecationWarning, module=PROJECT_MODULES)

# Otherwise tracker processes record this module among the tracker's source files.
del globals()["__file__"]
