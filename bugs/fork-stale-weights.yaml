title: Under `fork`, weight updates do not reach the workers
outcome: wrong-data
cases:
  - case: collector=sync, start_method=fork, calls=train
    symptom: stale_weights
    fails: 5/5
    style: lean
    style_holds: [0.6.0, 0.10.0]
cause: "0.9.2 line 2086 keeps weights that only pickling would share"
way_round: Use `spawn`
since: 0.6.0
fixed_in: 0.11.0
upstream:
  - https://github.com/pytorch/rl/issues/3233
also_seen_as:
  - stale weights <- collector=sync, start_method=fork, update_weights=by_hand
  - stale weights <- collector=sync, start_method=fork, calls=update+next
