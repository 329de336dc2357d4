"""Flax Linen layers for the activations that have parameters or draw noise."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxact import _layers
from jaxact._activations.rectifiers import prelu
from jaxact._activations.self_gated import silu
from jaxact._activations.stochastic import alpha_dropout
from jaxact._core.extras import needs_extra

with needs_extra(__name__, "flax"):
    from flax import linen as nn

__all__ = ["XIELU", "AlphaDropout", "Learnable", "PReLU", "Swish"]


def _call(
    module: Any,
    fn: _layers.Function,
    initial_values: Mapping[str, _layers.Init],
    /,
    *args: Any,
    **kwargs: Any,
) -> Array:
    """Call `fn` with parameters of a module that has the attributes of `Learnable`."""
    layer = type(module).__name__
    shape = _layers.channel_shape(layer, module.num_features)
    learned = {
        name: module.param(name, init, shape, module.param_dtype)
        for name, init in _layers.initializers(layer, fn, initial_values).items()
    }
    return _layers.apply(layer, fn, learned, module.axis, args, kwargs)


class _TakesInitialValues(type):
    """A module takes only its attributes, so this gathers the other keywords."""

    def __call__(cls: Any, *args: Any, **keywords: Any) -> Any:
        fields = {field.name for field in dataclasses.fields(cls)}
        values = tuple((n, v) for n, v in keywords.items() if n not in fields)
        attributes = {n: v for n, v in keywords.items() if n in fields}
        return type.__call__(cls, *args, **{"initial_values": values} | attributes)


class Learnable(nn.Module, metaclass=_TakesInitialValues):
    """Any activation as a layer that learns its parameters, stored under their names.

    A call takes the activation's other arguments. The output has the input's dtype.

    Attributes:
        fn: An activation, its name, or any function that `jaxact.activation` accepts.
        num_features: The number of channels, for one value each; None for one in all.
        axis: The axis of the channels.
        param_dtype: The dtype of the parameters.
        initial_values: Any other keyword gives a number or an initializer for a
            parameter to learn. With none, every parameter is learned, starting from its
            default.

    >>> layer = jaxact.linen.Learnable(jaxact.elu, 3, alpha=0.5)
    >>> print(layer.init(jax.random.key(0), jnp.ones(3))["params"]["alpha"])
    [0.5 0.5 0.5]
    """

    fn: _layers.Function
    num_features: int | None = None
    axis: int = -1
    param_dtype: DTypeLike = jnp.float32
    initial_values: tuple[tuple[str, _layers.Init], ...] = ()

    @nn.compact
    def __call__(self, *args: Any, **kwargs: Any) -> Array:
        return _call(self, self.fn, dict(self.initial_values), *args, **kwargs)


class PReLU(nn.Module):
    """`prelu` with a learned slope, stored as `alpha`.

    Attributes:
        num_features: The number of channels, for one slope each; None for one in all.
        axis: The axis of the channels.
        alpha_init: The initial slope, or an initializer, such as one from
            `nn.with_partitioning`.
        param_dtype: The dtype of `alpha`. The output has the input's.

    He et al. (2015), arXiv:1502.01852.
    """

    num_features: int | None = None
    axis: int = -1
    alpha_init: _layers.Init = 0.25
    param_dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: ArrayLike) -> Array:
        init = _layers.initializer("PReLU", "alpha_init", self.alpha_init)
        return _call(self, prelu, {"alpha": init}, x)


class Swish(nn.Module):
    """x · sigmoid(beta · x) with a learned `beta`. The attributes are as for `PReLU`.

    Ramachandran et al. (2017), arXiv:1710.05941.
    """

    num_features: int | None = None
    axis: int = -1
    beta_init: _layers.Init = 1.0
    param_dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: ArrayLike) -> Array:
        init = _layers.initializer("Swish", "beta_init", self.beta_init)
        return _call(self, silu, {"beta": init}, x)


class XIELU(nn.Module):
    """`xielu` with learned curvatures, stored raw as `alpha_p` and `alpha_n`.

    The effective values are softplus(alpha_p) and beta + softplus(alpha_n).

    Attributes:
        alpha_p_init: The effective value at the start, above 0; or an initializer of
            the raw value.
        alpha_n_init: The same, above `beta`.
        beta: The slope at 0. It is not learned.
        param_dtype: The dtype of both parameters. The output has the input's.

    Huang and Schlag (2025), arXiv:2411.13010.
    """

    alpha_p_init: _layers.Init = 0.8
    alpha_n_init: _layers.Init = 0.8
    beta: float = 0.5
    param_dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: ArrayLike) -> Array:
        init_p = _layers.raw_initializer("alpha_p_init", self.alpha_p_init, 0.0)
        init_n = _layers.raw_initializer("alpha_n_init", self.alpha_n_init, self.beta)
        raw_p = self.param("alpha_p", init_p, _layers.XIELU_SHAPE, self.param_dtype)
        raw_n = self.param("alpha_n", init_n, _layers.XIELU_SHAPE, self.param_dtype)
        return _layers.raw_xielu(x, raw_p, raw_n, self.beta)


class AlphaDropout(nn.Module):
    """`alpha_dropout` as a layer, with the conventions of `nn.Dropout`.

    Attributes:
        rate: The probability of dropping an entry, in [0, 1).
        deterministic: True to pass the input through. Give it here or in the call.
        rng_collection: The stream to draw from, unless the call passes a key as `rng`.

    Klambauer et al. (2017), arXiv:1706.02515.
    """

    rate: float
    deterministic: bool | None = None
    rng_collection: str = "dropout"

    def __call__(
        self, x: ArrayLike, deterministic: bool | None = None, rng: Array | None = None
    ) -> Array:
        _layers.check_rate(self.rate)
        off = nn.merge_param("deterministic", self.deterministic, deterministic)
        if off or self.rate == 0:
            return jnp.asarray(x)
        key = self.make_rng(self.rng_collection) if rng is None else rng
        return alpha_dropout(key, x, self.rate)
