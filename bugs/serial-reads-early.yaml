title: A batched env without buffers reads its GPU envs' data before it has arrived on the CPU
outcome: wrong-data
cases:
  - case: >-
      env=serial, env_buffers=False, transform, own_device=cuda:0, max_frames_per_traj=4,
      reset_at_each_iter, compact_obs, env_device=cpu
    symptom: wrong_postproc
    fails: 5/5
    style: lean
    style_holds: [0.13.3, 0.15.0]
  - case: >-
      env=serial, env_buffers=False, transform, own_device=cuda:0, max_frames_per_traj=4,
      reset_at_each_iter, compact_obs, env_device=cpu
    symptom: wrong_traj_ids
    fails: 5/5
    style: lean
    style_holds: [0.13.3, 0.15.0]
  - case: "env=parallel, env_buffers=False, own_device=cuda:0, device=cpu"
    symptom: wrong_traj_ids
    fails: 5/5
    style: lean
    style_holds: [0.13.3, 0.13.3]
cause: >-
  0.15.0: `envs/batched_envs.py:1838` copies without blocking, and line 832 turns the wait that
  follows into nothing, for a `ParallelEnv` too. It is a race, which the simulated GPU always loses
way_round: Leave the env's `use_buffers` on
since: 0.13.3
also_seen_as:
  - >-
    wrong done flags <- env=serial, env_buffers=False, transform, own_device=cuda:0,
    max_frames_per_traj=4, reset_at_each_iter, compact_obs, env_device=cpu
  - >-
    wrong reset <- env=serial, env_buffers=False, transform, own_device=cuda:0,
    max_frames_per_traj=4, reset_at_each_iter, compact_obs, env_device=cpu
  - wrong reset <- env=parallel, env_buffers=False, own_device=cuda:0, device=cpu
