title: >-
  After a partial reset, a transformed `ParallelEnv` without buffers gives zeros for the envs that
  go on
outcome: wrong-data
cases:
  - case: env=parallel, env_buffers=False, max_frames_per_traj=4
    symptom: broken_transition
    fails: 5/5
    style: lean
    style_holds: [0.13.3, 0.13.3]
  - case: subject=evaluator, processes, env=parallel, env_buffers=False, calls=queue
    symptom: broken_transition
    fails: 5/5
    style: lean
    style_holds: [0.13.3, 0.13.3]
  - case: subject=evaluator, processes, env=parallel, env_buffers=False, calls=evaluate_weights+evaluate
    symptom: broken_transition
    fails: 5/5
    style: lean
    style_holds: [0.13.3, 0.13.3]
  - case: "env=parallel, env_buffers=False, transform=outer"
    symptom: "broken_transition"
    fails: 5/5
    style: lean
    style_holds: [0.13.3, 0.13.3]
  - case: "subject=evaluator, processes, env=parallel, env_buffers=False, calls=evaluate+evaluate"
    symptom: "broken_transition"
    fails: 5/5
    style: lean
    style_holds: [0.13.3, 0.13.3]
cause: >-
  0.13.3 `envs/batched_envs.py:2590` returns only what the caller passed for those envs, which is
  the reset signal alone
way_round: Leave the env's `use_buffers` on
since: 0.13.3
fixed_in: 0.14.1
upstream:
  - https://github.com/pytorch/rl/issues/4339
