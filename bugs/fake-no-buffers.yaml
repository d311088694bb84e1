title: "`fake_tensordict()` raises after the first batch of a collector without buffers"
outcome: error
cases:
  - case: use_buffers=False, calls=next+describe
    symptom: AttributeError in _maybe_make_final_rollout
    fails: 5/5
    style: full
    message: "AttributeError: 'NoneType' object has no attribute 'keys'"
cause: "0.15.0: `_single.py:1479` reads the keys of a rollout buffer that was never made"
way_round: Call it before the first batch
since: 0.14.1
