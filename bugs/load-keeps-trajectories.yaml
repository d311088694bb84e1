title: >-
  After `load_state_dict`, `trajs_per_batch` delivers trajectories from before the load, and then
  one without its start
outcome: wrong-data
cases:
  - case: collector=sync, trajs_per_batch=2, frames_per_batch=13, calls=next+next+reload+next+next
    symptom: lost_or_repeated_frames
    fails: 5/5
    style: full
cause: >-
  0.15.0: `_multi_base.py:2234` does not empty the queue, as `_single.py:2569` does. The evidence
  is indirect: the gap that the script prints is intended, and only its lateness shows the bug.
  Bisection shows that it came in 0.14.0
way_round: Load a state only before collecting
since: 0.14.1
also_seen_as:
  - lost or repeated frames <- collector=sync, trajs_per_batch=2, frames_per_batch=13, state_dict
