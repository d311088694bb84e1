title: An `AsyncEnvPool` of processes waits for ever for a worker that has raised
outcome: hang
cases:
  - case: "subject=env, env=process_pool, fault=raise"
    symptom: "hang in _wait_for_one_and_get"
    fails: 5/5
    style: stock
    style_holds: [0.8.1, 0.13.3]
  - case: "subject=env, env=process_pool, fault=raise, fault_step=start"
    symptom: "hang in _setup"
    fails: 5/5
    style: lean
    style_holds: [0.8.1, 0.13.3]
cause: >-
  0.13.3 `envs/async_envs.py:753` and 586 read a queue without a timeout, and never look at the
  workers
way_round: Use `backend="threading"`, which raises
since: 0.8.1
fixed_in: 0.14.1
