title: With a GPU env and only a `policy_device`, a collector raises when an episode ends
outcome: error
cases:
  - case: "own_device=cuda:0, policy_device=cuda:0"
    symptom: RuntimeError in _update_traj_ids
    fails: 5/5
    style: lean
    style_holds: [0.4.0, 0.5.0]
    message: "RuntimeError: Expected all tensors to be on the same device, but found at least two devices,"
cause: >-
  0.4.0 line 946 makes the new trajectory ids on the storing device, which is the CPU if none is
  set, and adds the old ones from the GPU
way_round: Set `device` in place of `policy_device`
since: 0.4.0
fixed_in: 0.6.0
upstream:
  - https://github.com/pytorch/rl/pull/2384
