title: With `split_trajs`, two workers' episodes share an id
outcome: wrong-data
cases:
  - case: collector=sync, split_trajs
    symptom: wrong_traj_ids
    fails: 5/5
    style: stock
    style_holds: [0.11.1, 0.15.0]
cause: >-
  0.15.0: `_multi_sync.py:395` shifts ids that were already distinct. The line is from rl#3352.
  Bisection shows that it came in 0.11.0
way_round: Take unsplit batches, whose ids are right
since: 0.11.1
upstream:
  - https://github.com/pytorch/rl/issues/3352
