title: A multi-process collector repeats the first batch's non-tensor entries in all later ones
outcome: wrong-data
cases:
  - case: collector=sync, observation=text
    symptom: wrong_text
    fails: 5/5
    style: stock
    style_holds: [0.7.2, 0.15.0]
  - case: subject=evaluator, processes, observation=text, long_episodes
    symptom: wrong_text
    fails: 5/5
    style: lean
    style_holds: [0.12.0, 0.15.0]
cause: >-
  0.15.0: after the first batch `_runner.py:445` sends only the worker's index, and what is no
  tensor is not in shared memory
way_round: Pass `use_buffers=False`
since: 0.7.2
also_seen_as:
  - wrong text <- subject=evaluator, processes, observation=text, calls=evaluate_weights+evaluate+evaluate_weights
  - wrong text <- subject=evaluator, processes, observation=text, max_frames_per_traj=4
