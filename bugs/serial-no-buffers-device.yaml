title: A `SerialEnv` without buffers raises at a partial reset if its members are on another device
outcome: error
cases:
  - case: "env=serial, env_buffers=False, env_device=cuda:0"
    symptom: RuntimeError in _reset > _reset_batch_size
    fails: 5/5
    style: lean
    style_holds: [0.13.3, 0.15.0]
  - case: "env=serial, env_buffers=False, batch_device=cuda:0"
    symptom: "RuntimeError in _reset > _reset_batch_size"
    fails: 5/5
    style: lean
    style_holds: [0.13.3, 0.15.0]
    message: "RuntimeError: devices differ, got cpu and cuda:N"
  - case: "subject=env, env=serial, env_buffers=False, own_device=cuda:0, batch_device=cpu"
    symptom: "RuntimeError in _reset > _reset_batch_size"
    fails: 5/5
    style: lean
    style_holds: [0.13.3, 0.15.0]
    message: "RuntimeError: devices differ, got cuda:N and cpu"
cause: >-
  0.15.0: `envs/batched_envs.py:1716` stacks the reset members' data, on their device, with the
  others', on the batch's
way_round: Leave the env's `use_buffers` on
since: 0.13.3
