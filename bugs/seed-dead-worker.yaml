title: A multi-process collector's `set_seed` waits for ever if it raises in a `ParallelEnv`
outcome: hang
cases:
  - case: collector=sync, env=parallel, fault=raise, fault_step=seed, calls=seed
    symptom: hang in _recv_and_check
    fails: 5/5
    style: lean
    style_holds: [0.11.1, 0.13.3]
cause: >-
  0.12.0: the worker raises at `_runner.py:534` without closing its env, so its exit waits for the
  env's other processes, and the parent takes it for alive
way_round: None. The worker's own traceback is in the output
since: 0.11.1
fixed_in: 0.14.1
