"""One decorator that makes a kernel work whatever the caller's mesh and promotion rules."""

import functools
import importlib
import inspect
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import jax.experimental
import jax.numpy as jnp
from jax.sharding import NamedSharding

F = TypeVar("F", bound=Callable[..., Any])

# Older releases of JAX have these elsewhere.
enable_x64 = vars(jax if hasattr(jax, "enable_x64") else jax.experimental)["enable_x64"]
_home = "jax.sharding" if hasattr(jax.sharding, "auto_axes") else "jax.experimental.shard"
_auto_axes = importlib.import_module(_home).auto_axes
_reshard = importlib.import_module(_home).reshard


def any_mode(like: str = "", *, heads: bool = False, length: str = "") -> Callable[[F], F]:
    """Run a kernel with standard promotion and, given ``like``, with Auto mesh axes.

    On Explicit axes JAX refuses gathers, and sorts, shifts and scans along a split axis. So the
    compiler lays out the work, and the results are split as the argument named ``like`` is, with
    any further axes whole. ``heads`` says that they have an axis of heads before its last axis.
    ``length`` names the argument that gives that axis a new size, which stays whole if it cannot
    be split evenly.
    """

    def decorate(kernel: F) -> F:
        signature = inspect.signature(kernel)

        @functools.wraps(kernel)
        def run(*args: Any, **kwargs: Any) -> Any:
            with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
                leaves, tree = jax.tree.flatten((args, kwargs), lambda x: isinstance(x, list))
                split = {at: leaf for at, leaf in enumerate(leaves) if like and _is_explicit(leaf)}
                if not split:
                    return kernel(*args, **kwargs)

                def call(*arrays: Any) -> Any:
                    merged = dict(enumerate(leaves)) | dict(zip(split, arrays, strict=True))
                    args, kwargs = jax.tree.unflatten(tree, merged.values())
                    return kernel(*args, **kwargs)

                arguments = signature.bind(*args, **kwargs).arguments
                lead = arguments[like]
                spec = tuple(jax.typeof(lead).sharding.spec) if _is_explicit(lead) else ()
                spec = (*spec[:-1], None, *spec[-1:]) if heads else spec
                mesh = _mesh_of(next(iter(split.values())))
                if length and spec and arguments[length] % _parts(mesh, spec[-1]):
                    spec = spec[:-1]
                out = NamedSharding(mesh, jax.sharding.PartitionSpec(*spec))  # type: ignore[no-untyped-call]
                return _auto_axes(call, axes=mesh.explicit_axes, out_sharding=out)(*split.values())

        return cast(F, run)

    return decorate


def split_like(array: jax.Array, like: jax.Array, axes: int) -> jax.Array:
    """``array``, split as ``like`` is on its first ``axes`` if that is on Explicit mesh axes."""
    sharding = jax.typeof(like).sharding
    if not sharding.mesh.explicit_axes:
        return array
    spec = jax.sharding.PartitionSpec(*sharding.spec[:axes])  # type: ignore[no-untyped-call]
    mesh = sharding.mesh if isinstance(like, jax.core.Tracer) else like.sharding.mesh  # type: ignore[attr-defined]
    return cast(jax.Array, _reshard(array, NamedSharding(mesh, spec)))


def varying_like(tree: Any, arrays: Any) -> Any:
    """``tree``, typed as varying over each axis of ``jax.shard_map`` that one of ``arrays`` does.

    JAX's cast for this differs between releases. A choice that depends on ``arrays`` has the same
    effect, and the compiler removes it.
    """
    never = jnp.array([array.any() for array in jax.tree.leaves(arrays)]).any() & False
    return jax.tree.map(lambda leaf: jnp.where(never, leaf, leaf), tree)


def _parts(mesh: Any, axes: str | tuple[str, ...] | None) -> int:
    """How many ways one entry of a PartitionSpec splits its axis."""
    names = (axes,) if isinstance(axes, str) else axes or ()
    return math.prod(mesh.shape[name] for name in names)


def _is_explicit(value: Any) -> bool:
    """Whether ``value`` is an array on a mesh with Explicit axes."""
    return isinstance(value, jax.Array) and bool(_mesh_of(value).explicit_axes)


def _mesh_of(array: jax.Array) -> Any:
    """The abstract mesh of ``array``, or the one that is set if it has none."""
    mesh = jax.typeof(array).sharding.mesh
    return jax.sharding.get_abstract_mesh() if mesh.empty else mesh
