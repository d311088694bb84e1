title: >-
  In a batched env, a member that gives only `done` never terminates, and one that gives only
  `terminated` is not reset
outcome: wrong-data
cases:
  - case: env=serial, done=done
    symptom: wrong_done_flags
    fails: 5/5
    style: lean
    style_holds: [0.4.0, 0.15.0]
  - case: subject=env, env_batch_size, done=done, calls=step+step
    symptom: wrong_done_flags
    fails: 5/5
    style: lean
    style_holds: [0.4.0, 0.15.0]
  - case: env=serial, done=terminated
    symptom: wrong_reset
    fails: 5/5
    style: lean
    style_holds: [0.4.0, 0.15.0]
  - case: env=serial, done=terminated
    symptom: wrong_traj_ids
    fails: 5/5
    style: lean
    style_holds: [0.14.1, 0.15.0]
  - case: "subject=env, env_batch_size, done=terminated, calls=step+step"
    symptom: "wrong_reset"
    fails: 5/5
    style: lean
    style_holds: [0.4.0, 0.15.0]
cause: >-
  0.15.0: `envs/batched_envs.py:1794` calls the member's `_step`, past `_complete_done`, and the
  missing flag stays false in the shared buffer
way_round: Return both flags from `_step`
since: 0.4.0
also_seen_as:
  - wrong done flags <- subject=evaluator, env=serial, done=done, calls=evaluate+evaluate_weights
  - wrong done flags <- subject=env, env=serial, done=done, calls=step+step
  - wrong done flags <- subject=env, done=done, calls=step+step+rollout+step
  - incomplete trajectory <- env=serial, done=terminated, trajs_per_batch=2
