title: A batched env raises `KeyError` when its members have different non-tensor specs
outcome: error
cases:
  - case: env=parallel, observation=own_text
    symptom: KeyError in _run_worker_pipe_shared_mem > inplace_update
    fails: 5/5
    style: lean
    style_holds: [0.7.2, 0.12.0]
  - case: subject=env, env=serial, observation=own_text
    symptom: KeyError in _reset > inplace_update
    fails: 5/5
    style: lean
    style_holds: [0.7.2, 0.12.0]
cause: >-
  0.10.1 `envs/batched_envs.py:708` looks for `NonTensor` specs, and those that differ are stacked
  in another class, so their key is taken for a tensor's
way_round: Give each member's `NonTensor` spec the same example
since: 0.7.2
fixed_in: 0.13.3
upstream:
  - https://github.com/pytorch/rl/issues/3873
