title: After `reset()`, `split_trajs` raises or puts two trajectories in one row
outcome: error
cases:
  - case: collector=sync, split_trajs, calls=next+reset+next
    symptom: RuntimeError in split_trajectories > <dictcomp>
    fails: 5/5
    style: stock
    style_holds: [0.9.2, 0.10.0]
    message: "RuntimeError: split_with_sizes expects split_sizes to sum exactly to N (input tensor's size at"
cause: >-
  0.9.2 line 1643 gives every worker ids from 0. The fix hid that with the shift of ids that is
  split-shares-ids
way_round: Use only one of the two
since: 0.6.0
fixed_in: 0.11.0
upstream:
  - https://github.com/pytorch/rl/issues/3238
  - https://github.com/pytorch/rl/issues/3352
also_seen_as:
  - RuntimeError <- collector=sync, split_trajs, reset
  - wrong split <- collector=sync, split_trajs, reset
  - wrong split <- collector=sync, split_trajs, calls=reset+next
