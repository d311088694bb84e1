title: A `ParallelEnv` without buffers raises at a partial reset when `env_device` is a GPU
outcome: error
cases:
  - case: "env=parallel, env_buffers=False, env_device=cuda:0"
    symptom: RuntimeError in _reset_check_done
    fails: 5/5
    style: lean
    style_holds: [0.13.3, 0.15.0]
    message: "RuntimeError: indices should be either on cpu or on the same device as the indexed tensor"
  - case: "env=parallel, env_buffers=False, policy=recurrent, env_device=cuda:0"
    symptom: RuntimeError in _reset_func
    fails: 5/5
    style: lean
    style_holds: [0.13.3, 0.15.0]
    message: "RuntimeError: Expected all tensors to be on the same device, but found at least two devices,"
cause: >-
  0.15.0: `envs/batched_envs.py:3058` stacks the workers' data with the caller's, so that
  `envs/common.py:3273` indexes flags on the CPU with a mask on the GPU
way_round: Leave the env's `use_buffers` on
since: 0.13.3
also_seen_as:
  - >-
    RuntimeError <- env=parallel, env_buffers=False, own_device=cuda:0, set_truncated,
    env_device=cpu
  - RuntimeError <- env=parallel, env_buffers=False, own_device=cuda:0, env_device=cpu
