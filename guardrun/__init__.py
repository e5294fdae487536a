"""A resource-guarded local test runner and daemon.

Only the names in `__all__` are public. Each is imported when it is first used, so that a command pays
nothing for the rest.
"""

__version__ = "0.3.0"
__all__ = [
    "Client",
    "Live",
    "Outcome",
    "Reason",
    "Record",
    "Refusal",
    "State",
    "Status",
    "Verdict",
    "__version__",
]

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from guardrun.api.client import Client
    from guardrun.api.status import Live, Status
    from guardrun.errors import Refusal
    from guardrun.model import Outcome, Reason, Record, State, Verdict
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'guardrun' has no attribute {name!r}")
        from importlib import import_module

        modules = {"Client": "api.client", "Live": "api.status", "Status": "api.status", "Refusal": "errors"}
        return getattr(import_module(f"guardrun.{modules.get(name, 'model')}"), name)

    def __dir__() -> list[str]:
        return list(__all__)
