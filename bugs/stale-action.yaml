title: A CPU env steps with a stale action from a CUDA policy
outcome: wrong-data
cases:
  - case: "policy_device=cuda:0"
    symptom: broken_transition
    fails: 5/5
    style: lean
cause: "0.15.0: `_single.py:1012` and `1243`"
way_round: "Pass `env_device=\"cpu\"`"
