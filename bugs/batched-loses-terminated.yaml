title: In a batched env, a member that gives only `done` is never `terminated`
outcome: wrong-data
cases:
  - case: env=serial, done=done
    symptom: wrong_done_flags
    fails: 5/5
    style: lean
cause: >-
  0.15.0: `envs/batched_envs.py:1794` calls the member's `_step`, past `_complete_done`, and the
  shared buffer's `terminated` stays false
way_round: Return `terminated` from `_step` too
also_seen_as:
  - wrong done flags <- subject=evaluator, env=serial, done=done, calls=evaluate+evaluate_weights
