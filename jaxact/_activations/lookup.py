"""Where a result of `get` that was pickled with jaxact 0.1 finds its class."""

from jaxact._core.configured import Configured as Configured
