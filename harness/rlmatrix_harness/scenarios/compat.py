"""One spelling for what TorchRL renamed between 0.4 and its newest release."""

from types import ModuleType
from typing import Any

import torchrl.collectors
import torchrl.data


def _first_of(module: ModuleType, *names: str) -> Any:
    return next(getattr(module, name) for name in names if hasattr(module, name))


Collector = _first_of(torchrl.collectors, "Collector", "SyncDataCollector")
MultiSyncCollector = _first_of(torchrl.collectors, "MultiSyncCollector", "MultiSyncDataCollector")
MultiAsyncCollector = _first_of(
    torchrl.collectors, "MultiAsyncCollector", "MultiaSyncDataCollector"
)
Composite = _first_of(torchrl.data, "Composite", "CompositeSpec")
Bounded = _first_of(torchrl.data, "Bounded", "BoundedTensorSpec")
Unbounded = _first_of(torchrl.data, "Unbounded", "UnboundedContinuousTensorSpec")
