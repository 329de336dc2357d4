"""Trace for a device that is not there."""

import jax


def abstract_mesh(kind, platform):
    # JAX 0.10.0 has no platform here.
    fields = {"device_kind": kind, "num_cores": 1, "platform": platform}
    known = jax.sharding.AbstractDevice.__dataclass_fields__
    device = jax.sharding.AbstractDevice(**{n: fields[n] for n in known})
    mesh = jax.sharding.AbstractMesh((1,), ("device",), abstract_device=device)
    return jax.sharding.use_abstract_mesh(mesh)
