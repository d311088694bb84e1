title: "`use_buffers=False` raises when the env and the policy are on different devices"
outcome: error
cases:
  - case: "use_buffers=False, env_device=cuda:0, policy_device=cpu"
    symptom: AttributeError in rollout
    fails: 5/5
    style: lean
    style_holds: [0.5.0, 0.6.0]
cause: "0.6.0 line 1152 reads keys that are set only with the buffers"
way_round: Leave `use_buffers` on
since: 0.5.0
fixed_in: 0.7.2
upstream:
  - https://github.com/pytorch/rl/issues/2809
also_seen_as:
  - "AttributeError <- use_buffers=False, policy_device=cuda:0"
