title: A CPU env steps with a stale action from a CUDA policy
outcome: wrong-data
cases:
  - case: "policy_device=cuda:0"
    symptom: broken_transition
    fails: 5/5
    style: lean
    style_holds: [0.4.0, 0.15.0]
cause: >-
  0.15.0: `_single.py:1012` decides not to wait for copies while `env_device` is still `None`, and
  line 1243 only later takes that device from the env
way_round: "Pass `env_device=\"cpu\"`"
since: 0.4.0
unless: [env_device, device, own_device]
