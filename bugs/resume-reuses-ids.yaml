title: A collector that loads another's state uses that one's trajectory ids again
outcome: wrong-data
cases:
  - case: calls=next+resume+next
    symptom: wrong_traj_ids
    fails: 5/5
    style: stock
    style_holds: [0.8.1, 0.13.3]
cause: "0.13.3 leaves the count of trajectories out of `state_dict()`"
way_round: Compare no ids across a load
since: 0.4.0
fixed_in: 0.14.0
upstream:
  - https://github.com/pytorch/rl/issues/3967
