title: >-
  `AsyncEnvPool.maybe_reset` resets every env, and the data of those that go on does not show it
outcome: wrong-data
cases:
  - case: subject=env, env=thread_pool, calls=step_apart+step_apart
    symptom: broken_transition
    fails: 5/5
    style: lean
    style_holds: [0.8.1, 0.15.0]
  - case: "subject=env, env=thread_pool, transform=outer, calls=step+step"
    symptom: "broken_transition"
    fails: 5/5
    style: lean
    style_holds: [0.8.1, 0.15.0]
  - case: "subject=env, env=thread_pool, transform=outer, calls=reset+rollout"
    symptom: "broken_transition"
    fails: 5/5
    style: lean
    style_holds: [0.8.1, 0.15.0]
  - case: "subject=env, env=thread_pool, calls=step+step_apart"
    symptom: "broken_transition"
    fails: 5/5
    style: lean
    style_holds: [0.8.1, 0.15.0]
  - case: "subject=env, env=thread_pool, calls=step_apart+step"
    symptom: "broken_transition"
    fails: 5/5
    style: lean
    style_holds: [0.8.1, 0.15.0]
cause: >-
  0.15.0: `envs/async_envs.py:488` sends a reset to all members, and line 1821 calls their
  `_reset` without looking at the mask
way_round: Use the pool's own `step_and_maybe_reset`, with any transforms inside the pool
since: 0.8.1
