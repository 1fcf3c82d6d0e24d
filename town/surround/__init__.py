"""Surround: start an A2A agent, call it, and play its tools and its model.

```python
from town.surround.served import serve_backstage

plan = load_plan("checkout.yaml")
clean = run_trial(plan.with_faults([]), Path("runs"), serve_backstage)
for fault in single_faults(clean.events):
    print(fault, run_trial(plan.with_faults([fault]), Path("runs"), serve_backstage).verdict)
```
"""

from town.surround.checks.v1.profile import Fault, SurroundProfile
from town.surround.plan import Plan, load_plan
from town.surround.runner import OUTPUT_FILE, Trial, run_trial, run_trial_async
from town.surround.sweep import single_faults

__all__ = [
    "OUTPUT_FILE",
    "Fault",
    "Plan",
    "SurroundProfile",
    "Trial",
    "load_plan",
    "run_trial",
    "run_trial_async",
    "single_faults",
]
