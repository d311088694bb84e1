title: With `reset_at_each_iter`, a new episode keeps the old one's id
outcome: wrong-data
cases:
  - case: reset_at_each_iter
    symptom: wrong_traj_ids
    fails: 5/5
    style: stock
    style_holds: [0.8.1, 0.13.3]
cause: "0.13.3 `_single.py:1734` resets the env alone"
way_round: Compare no ids across batches
since: 0.4.0
fixed_in: 0.14.1
