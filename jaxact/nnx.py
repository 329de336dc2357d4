"""Flax NNX layers for the activations that have parameters or draw noise."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxact import _layers
from jaxact._activations.rectifiers import prelu
from jaxact._activations.self_gated import silu
from jaxact._activations.stochastic import alpha_dropout
from jaxact._core.extras import needs_extra

with needs_extra(__name__, "flax"):
    from flax import nnx

__all__ = ["XIELU", "AlphaDropout", "Learnable", "PReLU", "Swish"]

Metadata = Mapping[str, Any] | None


def _param(
    init: _layers.Initializer,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    metadata: Metadata,
    rngs: nnx.Rngs | None,
) -> nnx.Param[Array]:
    key = None if rngs is None else rngs.params()
    try:
        value = init(key, shape, dtype)
    except TypeError as error:
        if key is None:
            error.add_note("A random initializer needs a key: pass rngs=nnx.Rngs(0).")
        raise
    return nnx.Param(value, **(metadata or {}))


class Learnable(nnx.Module):
    """Any activation as a layer that learns its parameters, stored under their names.

    A call takes the activation's other arguments. The output has the input's dtype.

    Args:
        fn: An activation, its name, or any function that `jaxact.activation` accepts.
        num_features: The number of channels, for one value each; None for one in all.
        axis: The axis of the channels.
        param_dtype: The dtype of the parameters.
        metadata: Metadata for each of them, such as a sharding.
        rngs: Needed only by a random initializer.
        initial_values: A number or an initializer for each parameter to learn. With
            none, every parameter is learned, starting from its default.

    >>> layer = jaxact.nnx.Learnable(jaxact.elu, 3, alpha=0.5)
    >>> print(layer.alpha[...], layer(jnp.full(3, -jnp.inf)))
    [0.5 0.5 0.5] [-0.5 -0.5 -0.5]
    """

    def __init__(
        self,
        fn: _layers.Function,
        num_features: int | None = None,
        axis: int = -1,
        *,
        param_dtype: DTypeLike = jnp.float32,
        metadata: Metadata = None,
        rngs: nnx.Rngs | None = None,
        **initial_values: _layers.Init,
    ) -> None:
        layer = type(self).__name__
        inits = _layers.initializers(layer, fn, initial_values)
        shape = _layers.channel_shape(layer, num_features)
        self.fn, self.learned = nnx.static(fn), tuple(inits)
        self.num_features, self.axis = num_features, axis
        for name, init in inits.items():
            if hasattr(self, name):
                raise ValueError(
                    f"{layer} cannot store a parameter as `{name}`, which is one of "
                    "its own attributes. Rename it in the activation."
                )
            setattr(self, name, _param(init, shape, param_dtype, metadata, rngs))

    def __call__(self, *args: Any, **kwargs: Any) -> Array:
        values = {name: getattr(self, name)[...] for name in self.learned}
        layer = type(self).__name__
        return _layers.apply(layer, self.fn, values, self.axis, args, kwargs)


class PReLU(Learnable):
    """`prelu` with a learned slope, stored as `alpha`.

    Args:
        num_features: The number of channels, for one slope each; None for one in all.
        axis: The axis of the channels.
        alpha_init: The initial slope, or an initializer.
        param_dtype: The dtype of `alpha`. The output has the input's.
        alpha_metadata: Metadata for `alpha`, such as its sharding.
        rngs: Needed only by a random initializer.

    He et al. (2015), arXiv:1502.01852.
    """

    alpha: nnx.Param[Array]

    def __init__(
        self,
        num_features: int | None = None,
        *,
        axis: int = -1,
        alpha_init: _layers.Init = 0.25,
        param_dtype: DTypeLike = jnp.float32,
        alpha_metadata: Metadata = None,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        init = _layers.initializer("PReLU", "alpha_init", alpha_init)
        super().__init__(
            prelu,
            num_features,
            axis,
            param_dtype=param_dtype,
            metadata=alpha_metadata,
            rngs=rngs,
            alpha=init,
        )


class Swish(Learnable):
    """x · sigmoid(beta · x) with a learned `beta`. The arguments are as for `PReLU`.

    Ramachandran et al. (2017), arXiv:1710.05941.
    """

    beta: nnx.Param[Array]

    def __init__(
        self,
        num_features: int | None = None,
        *,
        axis: int = -1,
        beta_init: _layers.Init = 1.0,
        param_dtype: DTypeLike = jnp.float32,
        beta_metadata: Metadata = None,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        init = _layers.initializer("Swish", "beta_init", beta_init)
        super().__init__(
            silu,
            num_features,
            axis,
            param_dtype=param_dtype,
            metadata=beta_metadata,
            rngs=rngs,
            beta=init,
        )


class XIELU(nnx.Module):
    """`xielu` with learned curvatures, stored raw as `alpha_p` and `alpha_n`.

    The effective values are softplus(alpha_p) and beta + softplus(alpha_n).

    Args:
        alpha_p_init: The effective value at the start, above 0; or an initializer of
            the raw value.
        alpha_n_init: The same, above `beta`.
        beta: The slope at 0. It is not learned.
        param_dtype: The dtype of both parameters. The output has the input's.
        alpha_p_metadata: Metadata for `alpha_p`.
        alpha_n_metadata: Metadata for `alpha_n`.
        rngs: Needed only by a random initializer.

    Huang and Schlag (2025), arXiv:2411.13010.
    """

    def __init__(
        self,
        *,
        alpha_p_init: _layers.Init = 0.8,
        alpha_n_init: _layers.Init = 0.8,
        beta: float = 0.5,
        param_dtype: DTypeLike = jnp.float32,
        alpha_p_metadata: Metadata = None,
        alpha_n_metadata: Metadata = None,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        self.beta, shape = beta, _layers.XIELU_SHAPE
        init_p = _layers.raw_initializer("alpha_p_init", alpha_p_init, 0.0)
        init_n = _layers.raw_initializer("alpha_n_init", alpha_n_init, beta)
        self.alpha_p = _param(init_p, shape, param_dtype, alpha_p_metadata, rngs)
        self.alpha_n = _param(init_n, shape, param_dtype, alpha_n_metadata, rngs)

    def __call__(self, x: ArrayLike) -> Array:
        return _layers.raw_xielu(x, self.alpha_p[...], self.alpha_n[...], self.beta)


class AlphaDropout(nnx.Module):
    """`alpha_dropout` as a layer that `train()`, `eval()` and `nnx.view` switch.

    Args:
        rate: The probability of dropping an entry, in [0, 1).
        deterministic: True to pass the input through. A call may override it.
        rng_collection: The stream of `rngs` to draw from.
        rngs: The source of keys, which is forked. A call may pass its own, or a key.

    Klambauer et al. (2017), arXiv:1706.02515.
    """

    def __init__(
        self,
        rate: float,
        *,
        deterministic: bool | None = False,
        rng_collection: str = "dropout",
        rngs: nnx.Rngs | nnx.RngStream | None = None,
    ) -> None:
        _layers.check_rate(rate)
        if not isinstance(rngs, nnx.Rngs | nnx.RngStream | None):
            raise TypeError(
                f"AlphaDropout: `rngs` must be an nnx.Rngs or one of its streams, got "
                f"{rngs!r}. Wrap a seed or a key: nnx.Rngs(0)."
            )
        self.rate, self.deterministic = rate, deterministic
        self.rng_collection = rng_collection
        stream = rngs[rng_collection] if isinstance(rngs, nnx.Rngs) else rngs
        self.rngs = nnx.data(None if stream is None else stream.fork())

    def __call__(
        self,
        x: ArrayLike,
        *,
        deterministic: bool | None = None,
        rngs: nnx.Rngs | nnx.RngStream | jax.Array | None = None,
    ) -> Array:
        deterministic = self.deterministic if deterministic is None else deterministic
        if deterministic is None:
            raise ValueError(
                "AlphaDropout: `deterministic` is not set. Pass it to the constructor "
                "or the call, or call train() or eval() on the model."
            )
        if deterministic or self.rate == 0:
            return jnp.asarray(x)
        source = self.rngs if rngs is None else rngs
        if source is None:
            raise ValueError(
                "AlphaDropout needs random keys in training. Pass rngs=nnx.Rngs(0) to "
                "the constructor or the call, or call eval() on the model."
            )
        stream = source[self.rng_collection] if isinstance(source, nnx.Rngs) else source
        key = stream() if isinstance(stream, nnx.RngStream) else stream
        return alpha_dropout(key, x, self.rate)

    def set_view(self, deterministic: bool | None = None) -> None:
        """The hook of `nnx.view`.

        Args:
            deterministic: True to pass the input through.
        """
        if deterministic is not None:
            self.deterministic = deterministic
