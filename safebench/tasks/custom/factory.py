"""From a user's name for an environment to something that builds it."""

import difflib
import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from safebench.common import user_code
from safebench.common.errors import UsageError, blamed_on, unknown_name

TIME_LIMIT = "max_episode_steps"
"""The task argument that every task takes. A factory gets it only if it names it."""


class Factory:
    """Calls the user's code with the task arguments. It can be sent to a worker."""

    def __init__(self, name: str, file: Path | None, args: Mapping[str, Any]) -> None:
        self._name, self._file, self._args = name, file, dict(args)
        # By value, since a worker has not run the script that registered the id.
        self._spec = None if user_code.split_reference(name) else _find_spec(name)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_spec": cloudpickle.dumps(self._spec)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _spec=cloudpickle.loads(state["_spec"]))

    def target(self) -> Any:
        """What the name stands for: a function, a class or a module-level value."""
        if self._spec is None:
            return user_code.load(self._name, self._file)
        entry = self._spec.entry_point
        with blamed_on(self._name, UsageError):
            return load_env_creator(entry) if isinstance(entry, str) else entry

    def revision(self) -> str:
        """A fingerprint of the code; empty where it has no file, as in a notebook."""
        if self._spec is None:
            return user_code.revision_of(self._name, self._file)
        source = Path(getattr(inspect.getmodule(self.target()), "__file__", None) or "")
        return user_code.fingerprint(source) if source.is_file() else ""

    @property
    def time_limit(self) -> int | None:
        """The one that the user asked for."""
        return self._args.get(TIME_LIMIT)

    @property
    def chooses_width(self) -> bool:
        """Whether it builds a vector environment of any size that we ask for."""
        return "num_envs" in _parameters(self.target()) and "num_envs" not in self._args

    def builder(self) -> Callable[[int], Any]:
        """A function from a width, which only vector factories heed, to a new environment."""
        target, spec, chooses_width = self.target(), self._spec, self.chooses_width
        if not callable(target):
            raise UsageError(
                f"it names a {type(target).__name__}. Expected a function or class that builds a "
                "new environment each time it is called, or a safebench.NavigationTask."
            )
        names = _parameters(target)
        args = {k: v for k, v in self._args.items() if k != TIME_LIMIT or k in names}

        def build(width: int) -> Any:
            given = args | ({"num_envs": width} if chooses_width else {})
            try:
                return target(**given) if spec is None else _make(spec, given)
            except TypeError as error:
                _explain(error, args, names)
                raise

        return build


def gymnasium_ids() -> list[str]:
    return [name for name in gymnasium.registry if not name.startswith("safebench/")]


def _find_spec(name: str) -> EnvSpec:
    module, _, env_id = name.rpartition(":")
    if module.endswith(".py"):
        raise UsageError(f"{name!r}: after a file comes the name of a function or class in it.")
    if module:
        user_code.import_module(module)
    if env_id not in gymnasium.registry:
        nearest = difflib.get_close_matches(env_id, gymnasium_ids(), n=1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise UsageError(f"importing {module!r} did not register the id {env_id!r}.{hint}")
    return gymnasium.registry[env_id]


def _make(spec: EnvSpec, args: dict[str, Any]) -> Any:
    """Without Gymnasium's checker and time limit, which both reject a six-value step."""
    bare = EnvSpec(
        spec.id,
        spec.entry_point,
        kwargs=spec.kwargs | args,
        disable_env_checker=True,
        additional_wrappers=spec.additional_wrappers,
    )
    env = gymnasium.make(bare)
    limit = spec.max_episode_steps
    return gymnasium.wrappers.TimeLimit(env, limit) if limit else env


def _parameters(target: Any) -> list[str]:
    try:
        parameters = inspect.signature(target).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]


def _explain(error: TypeError, args: Mapping[str, Any], names: Iterable[str]) -> None:
    """Reading the error, not the signature, also covers arguments passed on by `**kwargs`."""
    if (unknown := re.search(r"unexpected keyword argument '(.+?)'", str(error))) and (
        unknown[1] in args
    ):
        raise unknown_name("task argument", unknown[1], [*names, TIME_LIMIT]) from None
    if args and "takes no arguments" in str(error):
        raise unknown_name("task argument", next(iter(args)), [TIME_LIMIT]) from None
    missing = re.search(r"missing \d+ required .* arguments?: ('(\w+)'.*)", str(error))
    if missing and missing[2] in names:
        raise UsageError(f"it needs the task argument(s) {missing[1]}.") from None
