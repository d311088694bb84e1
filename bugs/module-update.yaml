title: A single collector's `update_policy_weights_(module)` raises `AttributeError`
outcome: error
cases:
  - case: calls=send_module
    symptom: AttributeError in _maybe_fallback_update > __getattr__
    fails: 5/5
    style: stock
cause: >-
  0.15.0: `_base.py:1031` hands the module on as it is, and `_single.py:1762` reads its `.data`
way_round: Pass `TensorDict.from_module(module).data`
