title: An `AsyncEnvPool` of processes that was closed twice hangs when it is dropped
outcome: hang
cases:
  - case: subject=env, env=process_pool, calls=close
    symptom: hang in shutdown
    fails: 4/5
    style: stock
    style_holds: [0.11.1, 0.13.3]
cause: >-
  0.13.3: `envs/async_envs.py:771` puts a message for each `shutdown()`, also that of `__del__`,
  into a queue of size 1 that nobody reads any more
way_round: Close it once
since: 0.8.1
fixed_in: 0.14.0
