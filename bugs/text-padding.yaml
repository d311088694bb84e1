title: "`trajs_per_batch` loses the entries that are not tensors"
outcome: wrong-data
cases:
  - case: observation=text, trajs_per_batch=2
    symptom: wrong_text
    fails: 5/5
    style: stock
    style_holds: [0.12.0, 0.13.3]
  - case: subject=evaluator, observation=text
    symptom: wrong_text
    fails: 5/5
    style: stock
    style_holds: [0.12.0, 0.13.3]
cause: >-
  0.13.3 `utils.py:538` pads each trajectory with tensordict's `pad`, which leaves an empty
  tensordict in their place
way_round: None known
since: 0.12.0
fixed_in: 0.14.0
upstream:
  - https://github.com/pytorch/rl/issues/3876
