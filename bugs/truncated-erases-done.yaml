title: "`set_truncated` erases `done` where an episode really ended"
outcome: wrong-data
cases:
  - case: set_truncated
    symptom: wrong_done_flags
    fails: 5/5
    style: lean
    style_holds: [0.4.0, 0.4.0]
cause: "0.4.0 line 1074 overwrites `done` with `truncated`"
way_round: Set `done` wherever `terminated` is
since: 0.4.0
fixed_in: 0.5.0
upstream:
  - https://github.com/pytorch/rl/issues/2333
