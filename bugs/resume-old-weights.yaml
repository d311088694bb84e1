title: A new collector that loads a state collects with its old weights
outcome: wrong-data
cases:
  - case: collector=sync, calls=update+next+resume+next
    symptom: stale_weights
    fails: 5/5
    style: lean
    style_holds: [0.8.1, 0.10.0]
cause: >-
  0.9.2 line 692 saves and loads another policy object than the one that acts, since rl#3043. That
  was traced for a single collector only
way_round: Give the new collector a policy that has the weights
since: 0.8.1
fixed_in: 0.11.0
upstream:
  - https://github.com/pytorch/rl/issues/3233
  - https://github.com/pytorch/rl/issues/3043
also_seen_as:
  - stale weights <- collector=sync, second_collector=resumed
  - "stale weights <- device=cuda:0, second_collector=resumed"
  - "stale weights <- env_device=cpu, policy_device=cuda:0, second_collector=resumed"
