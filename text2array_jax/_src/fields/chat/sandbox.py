"""Jinja's sandbox, with limits on the time and on the size of the values that a template takes.

This module imports Jinja, which is an extra, so it is itself imported on first use.
"""

import contextvars
import functools
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sized
from typing import Any, final

import jinja2
from jinja2 import nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

#: The most characters in a string or entries in a list, and the most bits in an integer.
_MAX_SIZE, _MAX_BITS = 2**25, 2**16
#: The numbers in the placeholders of ``%`` and ``format``, which may be widths.
_WIDTH = re.compile(r"%(?:\([^)]*\))?[-+ #.\d]+|:[^{}]*\}")
#: When the rendering in progress must end by the wall clock and by its thread's, and its seconds.
_deadline = contextvars.ContextVar[tuple[float, float, float]]("deadline")


class OverLimit(Exception):
    """A template went over a limit, which the message states."""


def _check_size(size: float) -> None:
    if size > _MAX_SIZE:
        raise OverLimit(f"{_MAX_SIZE:,} characters or entries in one value")


def _checked(value: Any) -> Any:
    """``value``, unless it is too large or the time is up."""
    wall, processor, seconds = _deadline.get()
    if time.monotonic() > wall and time.thread_time() > processor:  # the first is quicker to read
        raise OverLimit(f"{seconds:.0f} seconds of processor time")
    if isinstance(value, str | bytes | list | tuple):
        _check_size(len(value))
    return value


def _check_arguments(name: str, operands: list[Any]) -> None:
    """Refuse a filter or a method whose result could be too large, before it makes that."""
    texts = [len(each) for each in operands if isinstance(each, str)]
    numbers = [abs(each) for each in operands if isinstance(each, int)]
    if name in ("center", "ljust", "rjust", "zfill", "batch", "slice", "to_bytes", "tojson"):
        _check_size(sum(numbers))
    elif name in ("indent", "expandtabs", "wordwrap") and texts:
        _check_size(texts[0] * (sum(numbers) + sum(texts[1:])) / 100)
    elif name == "round":
        _check_size(sum(numbers[-1:]) * _MAX_SIZE / _MAX_BITS)
    elif name == "replace" and len(texts) == 3:
        whole, old, new = (each for each in operands if isinstance(each, str))
        _check_size(whole.count(old) * len(new))
    elif name == "join" and texts:
        _check_size(min(texts) * max(len(each) for each in operands if isinstance(each, Sized)))
    elif name in ("format", "format_map", "%") and isinstance(operands[0], str):
        widths = re.findall(r"\d+", "".join(_WIDTH.findall(operands[0])))
        _check_size(sum(map(int, widths)))


def _limited(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def limited(*arguments: Any, **named: Any) -> Any:
        _check_arguments(name, [*arguments, *named.values()])
        return _checked(function(*arguments, **named))

    return limited


@final
class Sandbox(ImmutableSandboxedEnvironment):
    """Compiles templates without evaluating any part of them, and renders them within limits."""

    intercepted_binops = frozenset(("+", "*", "**", "%"))

    def __init__(self, filters: Mapping[str, Any], functions: Mapping[str, Any]) -> None:
        # Jinja works out no constant that it would have to pass to a function of the context.
        super().__init__(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=["jinja2.ext.loopcontrols"],
            optimized=False,
            finalize=jinja2.pass_context(lambda _, value: value),
        )
        self.filters = {name: _limited(name, f) for name, f in {**self.filters, **filters}.items()}
        self.filters["checked"] = jinja2.pass_context(lambda _, value: _checked(value))
        self.globals.update(functions)
        del self.globals["lipsum"]

    def load(self, source: str) -> jinja2.Template:
        """``source`` compiled, with a check in each round of a loop and after each ``~``."""

        def checked(node: nodes.Expr) -> nodes.Expr:
            return nodes.Filter(node, "checked", [], [], None, None, lineno=node.lineno)

        tree = self.parse(source)
        for loop in list(tree.find_all(nodes.For)):
            loop.body.insert(0, nodes.ExprStmt(checked(nodes.Const(None, lineno=loop.lineno))))
            loop.test = loop.test and checked(loop.test)  # type: ignore[arg-type]
        for concat in list(tree.find_all(nodes.Concat)):
            concat.nodes = list(map(checked, concat.nodes))
        for autoescape in list(tree.find_all(nodes.EvalContextModifier)):
            for option in autoescape.options:
                option.value = checked(option.value)
        tree.set_lineno(1).set_environment(self)
        return self.from_string(tree)

    @staticmethod
    def render(template: jinja2.Template, seconds: float, variables: Mapping[str, Any]) -> str:
        """The text of ``template``, which may take so many ``seconds``."""
        _deadline.set((time.monotonic() + seconds, time.thread_time() + seconds, seconds))
        return template.render(variables)

    @staticmethod
    def concat(pieces: Iterable[str]) -> str:
        """Joins the output of a template, a macro or a block."""
        held, size = [], 0
        for piece in pieces:
            held.append(piece)
            size += len(piece)
            _check_size(size)
        return "".join(held)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            bits = left.bit_length() * right if operator == "**" else left.bit_length()
            if max(bits, right.bit_length()) > _MAX_BITS:
                raise OverLimit(f"{_MAX_BITS:,} bits in one number")
        elif operator == "*":
            sequence, times = (right, left) if isinstance(left, int) else (left, right)
            _check_size(len(sequence) * times if isinstance(sequence, Sized) else 0)
        elif operator == "%":
            _check_arguments(operator, [left])
        return _checked(self.binop_table[operator](left, right))

    def call(self, context: Any, function: Any, /, *arguments: Any, **named: Any) -> Any:
        owner = getattr(getattr(function, "__wrapped__", function), "__self__", None)
        if isinstance(owner, str | bytes | int):
            _check_arguments(function.__name__, [owner, *arguments, *named.values()])
        return _checked(super().call(context, function, *arguments, **named))
