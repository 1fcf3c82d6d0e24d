"""The Path: test an A2A agent where it already runs.

```python
bundle = run(PathOptions(load_profile("a2a-resilience"), url="http://127.0.0.1:8940"), Path("runs"))
```
"""

from town.path.loading import DEFAULT_PROFILE, load_profile
from town.path.options import PathOptions
from town.path.profile import PathProfile
from town.path.runner import run, run_async

__all__ = ["DEFAULT_PROFILE", "PathOptions", "PathProfile", "load_profile", "run", "run_async"]
