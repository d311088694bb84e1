title: A batched env raises if it is on another card than its members
outcome: error
cases:
  - case: "env=serial, own_device=cuda:1, env_device=cuda:0"
    symptom: TypeError in _sync_m2w
    fails: 5/5
    style: full
    message: "TypeError: cannot unpack non-iterable NoneType object"
cause: "0.4.0: `envs/batched_envs.py:380` has no branch for two cards, and returns None"
way_round: Keep the batch on its members' card
since: 0.4.0
fixed_in: 0.5.0
upstream:
  - https://github.com/pytorch/rl/pull/2143
