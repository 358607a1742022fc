"""Cutting a function over to Go."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar, cast

from . import GoError, is_returned, native

F = TypeVar("F", bound=Callable[..., Any])


class Plan(NamedTuple):
    """A cut-over's settings, in the order in which cutover.c reads them."""

    legacy: Callable[..., Any]
    key: Callable[..., object] | None
    arguments: Callable[..., tuple[Any, ...]] | None
    shapes: dict[type, type]  # `object` stands for any struct
    raises_text: bytes
    raises: dict[type[GoError], type[Exception]]

    def describe(self, error: Exception) -> tuple[str, bytes]:
        """Return the class and the message from which `reraise` would make it. A KeyError's str adds quotes to that."""
        message = error.args[0] if len(error.args) == 1 and isinstance(error.args[0], str) else str(error)
        return type(error).__name__, message.encode("utf-8", "surrogateescape")

    def reshape(self, value: Any) -> Any:
        kind = type(value)
        if kind is list or kind is tuple:
            return self.shapes.get(kind, kind)(map(self.reshape, value))
        if kind is dict:
            return {key: self.reshape(item) for key, item in value.items()}
        if not dataclasses.is_dataclass(value):
            return value
        fields = {f.name: self.reshape(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return self.shapes.get(kind, self.shapes.get(object, kind))(**fields)

    def reraise(self, error: BaseException) -> None:
        """Raise what legacy would for an error that Go returned, if that is another."""
        for gos, theirs in self.raises.items():
            if isinstance(error, gos) and is_returned(error):
                raise theirs(str(error)) from error


def _wrap(legacy: Callable[..., Any], over: "native.Cutover") -> Callable[..., Any]:
    """Make a function with legacy's own parameters: *args would cost more than the rest."""
    if inspect.isfunction(legacy) and "__signature__" not in vars(legacy):
        parameters = list(inspect.signature(legacy, follow_wrapped=False).parameters.values())
    else:
        parameters = list(inspect.signature(lambda *args, **kwargs: None).parameters.values())
    passed = ", ".join(
        {p.VAR_POSITIONAL: "*{}", p.VAR_KEYWORD: "**{}", p.KEYWORD_ONLY: "{0}={0}"}.get(cast(Any, p.kind), "{}").format(
            p.name
        )
        for p in parameters
    )
    bare = inspect.Signature([inspect.Parameter(p.name, p.kind) for p in parameters])
    source = (
        f"def cutover{bare}:\n    if _graft_on_legacy: return _graft_legacy({passed})\n    return _graft_move({passed})"
    )
    scope = {"_graft_on_legacy": over, "_graft_legacy": legacy, "_graft_move": over.move}
    exec(compile(source, "<graft cutover>", "exec"), scope)  # noqa: S102 - only the names of parameters
    wrapper: Any = scope["cutover"]
    if inspect.isfunction(legacy):
        wrapper.__defaults__, wrapper.__kwdefaults__ = legacy.__defaults__, legacy.__kwdefaults__
    return functools.update_wrapper(wrapper, legacy)


def _ordering(legacy: Callable[..., Any]) -> Callable[..., tuple[Any, ...]] | None:
    """Return what puts keywords in order, where a decorator hides the parameters from _wrap."""
    if inspect.isfunction(legacy) and not {"__wrapped__", "__signature__"} & vars(legacy).keys():
        # Keywords that legacy does not name have no order, so they do not fit.
        return (lambda *args: args) if legacy.__code__.co_flags & inspect.CO_VARKEYWORDS else None
    try:
        signature = inspect.signature(legacy)
    except ValueError:
        return lambda *args: args

    def in_order(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        if bound.kwargs.keys() - signature.parameters.keys():
            raise TypeError("keywords that legacy does not name have no order")
        return (*bound.args, *bound.kwargs.values())

    return in_order


def cutover(
    migration: str,
    *,
    go: Callable[..., Any],
    effect: Literal["none", "writes"] = "writes",
    key: Callable[..., object] | None = None,
    arguments: Callable[..., tuple[Any, ...]] | None = None,
    shape: type | Mapping[type, type] | None = None,
    raises: type[Exception] | Mapping[type[GoError], type[Exception]] | None = None,
) -> Callable[[F], F]:
    """Move the decorated function to `go`, as the stage of a migration says.

    `key` and `arguments` are called as the function is, and give the caller's key and Go's
    arguments. `shape` is the class that callers expect in place of Go's structs, such as dict,
    or a mapping from Go's classes (and list) to theirs. `raises` is the same for Go's errors.
    """
    if effect not in ("none", "writes"):
        raise ValueError(f"cutover: effect must be 'none' or 'writes', not {effect!r}")
    shapes: dict[type, type]
    shapes = dict(shape) if isinstance(shape, Mapping) else {object: shape} if shape else {}
    errors = dict(raises) if isinstance(raises, Mapping) else {GoError: raises} if raises else {}
    if not all(isinstance(kind, type) for pair in (shapes | errors).items() for kind in pair):
        raise TypeError("cutover: shape and raises take classes")
    if not all(f is None or callable(f) for f in (key, arguments)):
        raise TypeError("cutover: key and arguments take functions")
    lines = [f"{'*' if a is GoError else a.__name__}={b.__name__}" for a, b in errors.items()]
    text = "\n".join([*lines, "*=GoError"]).encode()

    def decorate(legacy: F) -> F:
        tests = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
        if not callable(legacy) or any(test(legacy) for test in tests):
            raise TypeError(f"cutover: {legacy!r} is not a plain function")
        plan = Plan(legacy, key, arguments or _ordering(legacy), shapes, text, errors)
        return cast(F, _wrap(legacy, native.cutover(migration, go, effect == "writes", plan)))

    return decorate
