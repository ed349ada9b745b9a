"""PyTorch's `DataLoader`, on all cores, repeatable and resumable.

```py
from headrace.torch import DataLoader
```
"""

from headrace._frameworks import needing

with needing("torch", "headrace.torch"):
    from headrace.torch._loader import DataLoader

__all__ = ["DataLoader"]
