title: >-
  An async collector with `trajs_per_batch` can deliver a trajectory without its start when the
  loop is slow
outcome: wrong-data
cases:
  - case: collector=async, trajs_per_batch=2, calls=next+next+beside+next+next
    symptom: incomplete_trajectory
    fails: 6/13
    style: full
    fresh: true
cause: >-
  0.15.0: a worker that has waited too long for the loop collects another rollout in place of its
  last (`_runner.py:235`), and the main process joins what arrives
way_round: Use a sync collector
since: 0.12.0
