title: >-
  After one worker is reset, `trajs_per_batch` delivers the others' trajectories without their
  starts
outcome: wrong-data
cases:
  - case: collector=sync, trajs_per_batch=2, frames_per_batch=13, calls=next+reset_one+next
    symptom: incomplete_trajectory
    fails: 5/5
    style: stock
    style_holds: [0.14.1, 0.15.0]
cause: >-
  0.15.0: `_multi_base.py:2189` drops the unfinished trajectories of all workers, whichever are
  reset
way_round: Reset all workers
since: 0.14.1
