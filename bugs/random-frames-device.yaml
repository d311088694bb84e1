title: "`init_random_frames` raises when the env and the policy are on different devices"
outcome: error
cases:
  - case: "init_random_frames=12, env_device=cuda:0, policy_device=cpu"
    symptom: RuntimeError in rollout > _stack_onto_
    fails: 5/5
    style: lean
    style_holds: [0.4.0, 0.6.0]
    message: "RuntimeError: Expected all tensors to be on the same device, but found at least two devices,"
cause: "0.4.0 line 973 leaves the random action on the env's device"
way_round: Put both on one device
since: 0.4.0
fixed_in: 0.7.0
upstream:
  - https://github.com/pytorch/rl/issues/2704
also_seen_as:
  - "RuntimeError <- init_random_frames=12, policy_device=cuda:0"
