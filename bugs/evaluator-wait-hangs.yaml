title: "`Evaluator.wait()` never returns if the evaluation raised"
outcome: hang
cases:
  - case: subject=evaluator, fault=raise, calls=trigger
    symptom: hang in wait
    fails: 5/5
    style: stock
    style_holds: [0.12.0, 0.15.0]
  - case: "subject=evaluator, fault=raise, calls=queue"
    symptom: "hang in wait"
    fails: 5/5
    style: stock
    style_holds: [0.12.0, 0.15.0]
cause: >-
  0.15.0: the exception ends the evaluation's thread, and nothing sets the event that
  `_evaluator.py:605` waits for
way_round: Use `evaluate()`, which raises
since: 0.12.0
