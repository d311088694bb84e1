title: With `set_truncated`, a multi-process batch can end `truncated` but not `done`
outcome: wrong-data
cases:
  - case: collector=sync, set_truncated
    symptom: wrong_done_flags
    fails: 5/5
    style: lean
cause: >-
  0.15.0: `_single.py:2346` replaces the shared tensor, so the parent does not see the change. The
  line is from rl#2333
way_round: Set `done` wherever `truncated` is
since: 0.4.0
upstream:
  - https://github.com/pytorch/rl/issues/2333
