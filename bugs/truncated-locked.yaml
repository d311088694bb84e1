title: "`set_truncated` kills the workers when there is a storing device, which `device` sets too"
outcome: error
cases:
  - case: collector=sync, set_truncated, storing_device=cpu
    symptom: RuntimeError in _maybe_set_truncated > _set_str
    fails: 5/5
    style: stock
    style_holds: [0.5.0, 0.15.0]
    message: "RuntimeError: Cannot modify locked TensorDict"
cause: "0.15.0: `_single.py:2344` writes to a locked tensordict"
way_round: Mark each batch's last step in your own loop
since: 0.4.0
also_seen_as:
  - hang after RuntimeError <- collector=sync, set_truncated, storing_device=cpu
  - hang after RuntimeError <- collector=sync, set_truncated, preemptive_threshold=0.5, storing_device=cpu
  - RuntimeError <- collector=async, set_truncated, storing_device=cpu, fault=slow
  - RuntimeError <- collector=async, set_truncated, storing_device=cpu, second_collector=beside
