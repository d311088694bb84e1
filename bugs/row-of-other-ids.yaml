title: In a sync collector, a row gets another worker's trajectory ids
outcome: wrong-data
cases:
  - case: collector=sync
    symptom: wrong_traj_ids
    fails: 5/5
    style: full
cause: >-
  0.4.0 line 2140 stacks the rows in order of arrival, and line 2146 gives them ids in the
  workers' order
way_round: Use one process
since: 0.4.0
fixed_in: 0.6.0
upstream:
  - https://github.com/pytorch/rl/issues/2384
