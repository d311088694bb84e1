title: A `SerialEnv` of GPU envs raises at a partial reset when an observation is not a tensor
outcome: error
cases:
  - case: "env=serial, observation=text, env_device=cuda:0"
    symptom: RuntimeError in _reset > _reset_batch_size
    fails: 5/5
    style: lean
    style_holds: [0.7.2, 0.15.0]
cause: >-
  0.13.3 `envs/batched_envs.py:1469` stacks the reset members' data, on their device, with zeros
  for the others, on the batch's
way_round: Leave out `env_device`
since: 0.7.2
