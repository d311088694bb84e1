title: An async collector's `update_at_each_batch` updates only once
outcome: wrong-data
cases:
  - case: "collector=async, update_at_each_batch, env_device=cpu, policy_device=cuda:0, calls=train"
    symptom: stale_weights
    fails: 5/5
    style: lean
    style_holds: [0.4.0, 0.13.3]
cause: "0.13.3 `_multi_async.py:225` is outside the loop"
way_round: Call `update_policy_weights_()` in your loop
since: 0.4.0
fixed_in: 0.14.1
also_seen_as:
  - "stale weights <- collector=async, env_device=cpu, policy_device=cuda:0, update_weights=each_batch"
  - "stale weights <- collector=async, device=cuda:0, update_weights=each_batch"
