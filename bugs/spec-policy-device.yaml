title: A policy with a `spec` makes the collector raise when it is on another device than the env
outcome: error
cases:
  - case: "policy=spec, policy_device=cuda:0"
    symptom: "TypeError in rollout > unravel_key_list"
    fails: 5/5
    style: stock
    style_holds: [0.13.3, 0.15.0]
    message: "TypeError: unravel_key_list(): incompatible function arguments"
  - case: "policy=spec, policy_device=cuda:0"
    symptom: "KeyError in step > _default_get"
    fails: 5/5
    style: full
    message: "KeyError: 'key \"action\" not found in TensorDict with keys [\\'collector\\', \\'done\\',"
cause: >-
  0.15.0: for such a policy `_single.py:1460` leaves its output keys as a set, and line 2192
  passes that to tensordict 0.15.7, which takes a list or a tuple. 0.12.0 line 1070 leaves
  the set empty, so the action is lost
way_round: Make the policy without `spec`, or pass `device` in place of `policy_device`
since: 0.4.0
