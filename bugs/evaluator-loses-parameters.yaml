title: "`Evaluator.evaluate(weights)` empties the policy's `state_dict`"
outcome: wrong-data
cases:
  - case: subject=evaluator, calls=evaluate_weights
    symptom: lost_parameters
    fails: 5/5
    style: stock
    style_holds: [0.12.0, 0.12.0]
cause: 0.12.0 `_evaluator.py:1157` puts plain tensors in the place of the policy's parameters
way_round: Give the evaluator a copy of the policy
since: 0.12.0
fixed_in: 0.13.0
upstream:
  - https://github.com/pytorch/rl/issues/3810
