title: With `set_truncated`, a multi-process batch has the `done` flags of an earlier one
outcome: wrong-data
cases:
  - case: collector=sync, set_truncated
    symptom: wrong_done_flags
    fails: 5/5
    style: stock
    style_holds: [0.8.1, 0.15.0]
cause: >-
  0.15.0: `_single.py:2346` replaces the shared tensor, so the parent does not see the change. The
  line is from rl#2333
way_round: Replace `done` with `terminated | truncated`
since: 0.4.0
upstream:
  - https://github.com/pytorch/rl/issues/2333
