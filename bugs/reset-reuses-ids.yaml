title: After `reset()`, which `set_seed()` calls in workers, trajectory ids are used again
outcome: wrong-data
cases:
  - case: calls=next+reset+next
    symptom: wrong_traj_ids
    fails: 5/5
    style: stock
    style_holds: [0.8.1, 0.13.3]
  - case: collector=sync, calls=reset+next
    symptom: wrong_traj_ids
    fails: 5/5
    style: stock
    style_holds: [0.8.1, 0.13.3]
  - case: "collector=sync, trajs_per_batch=2, preemptive_threshold=0.5, calls=reset+next"
    symptom: "incomplete_trajectory"
    fails: 5/5
    style: full
  - case: "collector=sync, env=serial, trajs_per_batch=2, calls=reset+iterate"
    symptom: "incomplete_trajectory"
    fails: 5/5
    style: stock
    style_holds: [0.12.0, 0.13.3]
cause: "0.13.3 `_single.py:2002` subtracts the lowest id from each"
way_round: Compare no ids across a reset, and tell first episodes apart by their rows
since: 0.4.0
fixed_in: 0.14.1
also_seen_as:
  - wrong split <- collector=sync, env=serial, trajs_per_batch=2, calls=reset+iterate
  - wrong traj ids <- reset
