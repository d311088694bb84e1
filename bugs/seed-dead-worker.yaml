title: "`set_seed` waits for ever if it raises in a worker of a `ParallelEnv`"
outcome: hang
cases:
  - case: collector=sync, env=parallel, fault=raise, fault_step=seed, calls=seed
    symptom: hang in _recv_and_check
    fails: 5/5
    style: lean
cause: 0.12.0 `envs/batched_envs.py:2622` waits for the answer without checking that the worker lives
way_round: None. The worker's own traceback is in the output
since: 0.11.1
