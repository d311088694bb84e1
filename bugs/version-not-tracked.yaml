title: With `track_policy_version`, the frames of a multi-process collector have no version
outcome: wrong-data
cases:
  - case: collector=sync, track_policy_version
    symptom: wrong_policy_version
    fails: 5/5
    style: stock
    style_holds: [0.11.1, 0.12.0]
cause: 0.12.0 `_multi_base.py:769` keeps the setting in the parent
way_round: Use a single collector with `use_buffers=False`, and call `increment_version()` after each update
since: 0.11.0
fixed_in: 0.13.0
upstream:
  - https://github.com/pytorch/rl/issues/3759
