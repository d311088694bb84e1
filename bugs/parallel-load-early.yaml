title: After `load_state_dict`, a `ParallelEnv` returns a step before it is taken
outcome: wrong-data
cases:
  - case: env=parallel, calls=reload+next
    symptom: broken_transition
    fails: 3/5
    style: lean
    style_holds: [0.12.0, 0.14.1]
  - case: subject=env, calls=reload+step
    symptom: broken_transition
    fails: 5/5
    style: lean
    style_holds: [0.12.0, 0.14.1]
cause: >-
  0.13.3 `envs/batched_envs.py:3163` leaves the worker's flag set. Bisection shows that it came in
  0.12.0
way_round: Use `SerialEnv`
since: 0.12.0
fixed_in: 0.15.0
upstream:
  - https://github.com/pytorch/rl/issues/3464
  - https://github.com/pytorch/rl/issues/4341
also_seen_as:
  - broken transition <- env=parallel, state_dict
