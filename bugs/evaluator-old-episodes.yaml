title: An `Evaluator` in a process scores new weights on episodes of the old ones
outcome: wrong-data
cases:
  - case: subject=evaluator, processes, calls=evaluate_weights+evaluate_weights
    symptom: stale_weights
    fails: 5/5
    style: lean
    style_holds: [0.12.0, 0.15.0]
cause: >-
  0.15.0: `_evaluator.py:1502` takes the next trajectories of a lasting iterator, which has some
  left from the last evaluation. The thread backend resets first
way_round: "Use `backend=\"thread\"`"
since: 0.12.0
