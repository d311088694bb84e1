title: A partial reset of a `ParallelEnv` raises when an observation is not a tensor
outcome: error
cases:
  - case: subject=env, observation=text, calls=reset_one
    symptom: ValueError in _update_during_reset > <listcomp>
    fails: 5/5
    style: stock
    style_holds: [0.7.2, 0.12.0]
    message: "ValueError: zip() argument N is shorter than arguments N-N"
  - case: subject=env, observation=text, calls=step+step_apart
    symptom: IndexError in _reset > recompose
    fails: 5/5
    style: lean
    style_holds: [0.7.2, 0.12.0]
cause: >-
  0.10.1 `envs/batched_envs.py:2219` writes the reset workers' non-tensor entries by index into a
  batch that has none for the others
way_round: Use a `SerialEnv`
since: 0.7.2
fixed_in: 0.13.3
upstream:
  - https://github.com/pytorch/rl/issues/3873
