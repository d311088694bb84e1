title: With `track_policy_version`, workers' frames have no version, and a weight update does not raise it
outcome: wrong-data
cases:
  - case: collector=sync, track_policy_version
    symptom: wrong_policy_version
    fails: 5/5
    style: lean
  - case: track_policy_version, replay_buffer=extend, calls=update+next
    symptom: wrong_policy_version
    fails: 5/5
    style: lean
cause: >-
  0.12.0 `_multi_base.py:769` keeps the setting in the parent, and no update calls
  `increment_version` (`_single.py:1959`)
way_round: Use a single collector, and call `increment_version()` after each update
since: 0.11.0
fixed_in: 0.13.0
upstream:
  - https://github.com/pytorch/rl/issues/3759
