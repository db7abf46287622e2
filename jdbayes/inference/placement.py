"""Which devices run which chains, in this process and in any others."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jdbayes.batching import on_accelerator
from jdbayes.likelihoods.layout import Layout


class Place(NamedTuple):
    """Chains that advance together, on some devices or on the default one."""

    chains: slice
    devices: tuple[Any, ...] = ()

    def put(self, tree: Any) -> Any:
        """On several devices, the imputed intervals are shared out and the rest is copied."""
        if len(self.devices) < 2:
            return jax.device_put(tree, *self.devices)
        mesh = Mesh(np.array(self.devices), ("intervals",))

        def put(part: Any) -> Any:
            def sharding(leaf: Any) -> NamedSharding:
                split = isinstance(part, Layout) and len(leaf) % mesh.size == 0
                return NamedSharding(mesh, PartitionSpec(*mesh.axis_names[:split]))

            return jax.device_put(part, jax.tree.map(sharding, part))

        return jax.tree.map(put, tree, is_leaf=lambda part: isinstance(part, Layout))


class Placement(NamedTuple):
    """So many chains in all, shared evenly between the processes that own the `devices`."""

    chains: int
    devices: tuple[Any, ...] = ()

    @classmethod
    def of(cls, chains: int, devices: Sequence[Any] | None) -> "Placement":
        if devices is None:
            return cls(chains)
        if not isinstance(devices, Sequence) or not all(isinstance(d, jax.Device) for d in devices):
            raise TypeError(f"devices must be a list such as jax.devices(), not {devices!r}.")
        owners = {device.process_index for device in devices}
        if owners not in ({jax.process_index()}, set(range(jax.process_count()))):
            raise ValueError("devices must be some of this process's, or some of every process's.")
        if chains % len(owners):
            raise ValueError(f"chains must be a multiple of the {len(owners)} processes.")
        return cls(chains, tuple(dict.fromkeys(devices)))

    @property
    def processes(self) -> int:
        return len({device.process_index for device in self.devices}) or 1

    def places(self, imputing: bool) -> list[Place]:
        """This process's. Devices that outnumber its chains share out their intervals."""
        own = [device for device in self.devices if device.process_index == jax.process_index()]
        count = self.chains // self.processes
        first = count * jax.process_index() * (self.processes > 1)
        groups = min(count, len(own) or 1) if on_accelerator() else count
        each = max(len(own) // groups, 1) if imputing else 1
        ends = first + np.arange(groups + 1) * count // groups
        return [
            Place(slice(*ends[i : i + 2]), tuple(own[i * each % (len(own) or 1) :][:each]))
            for i in range(groups)
        ]

    def gathered(self, tree: Any) -> Any:
        """Arrays with a row for each chain of this process, as those for all chains."""
        return tree if self.processes == 1 else multihost_utils.process_allgather(tree, tiled=True)
