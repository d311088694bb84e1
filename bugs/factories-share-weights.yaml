title: With a different `policy_factory` for each worker, all get the first one's weights
outcome: wrong-data
cases:
  - case: collector=sync, policy_factory=each
    symptom: another_workers_weights
    fails: 5/5
    style: lean
cause: 0.11.0 `weight_update/_shared.py:430` shares the weights of the first factory with every worker
way_round: Give each policy a collector of its own
since: 0.11.0
fixed_in: 0.11.1
upstream:
  - https://github.com/pytorch/rl/issues/3442
