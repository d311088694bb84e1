title: >-
  An async collector's `postproc` raises `KeyError` with `use_buffers=False` and a `policy_device`
outcome: error
cases:
  - case: collector=async, postproc, use_buffers=False, policy_device=cpu
    symptom: KeyError in iterator
    fails: 5/5
    style: lean
    style_holds: [0.5.0, 0.15.0]
    message: "KeyError: device(type='cpu')"
cause: "0.15.0: `_multi_async.py:278` has no `postproc` for the batch's device"
way_round: Leave `use_buffers` on
since: 0.5.0
