title: With `track_policy_version`, a single collector raises on a version that is not of its spec's type
outcome: error
cases:
  - case: track_policy_version
    symptom: RuntimeError in rollout > _stack_onto_
    fails: 5/5
    style: stock
    style_holds: [0.11.1, 0.12.0]
    message: "RuntimeError: torch.cat(): input types can't be cast to the desired output type Long"
cause: >-
  0.12.0 `envs/llm/transforms/policy_version.py:163` writes a float, and line 185 declares an int64
way_round: Pass `use_buffers=False`
since: 0.11.0
fixed_in: 0.13.0
upstream:
  - https://github.com/pytorch/rl/pull/3755
