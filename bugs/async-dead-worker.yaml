title: An async collector hangs if its only worker dies
outcome: hang
cases:
  - case: collector=async, workers=1, fault=raise
    symptom: hang in _get_from_queue
    fails: 5/5
    style: full
cause: 0.4.0 line 2363 waits without a limit
way_round: None. The worker's own traceback is in the output
since: 0.4.0
fixed_in: 0.6.0
upstream:
  - https://github.com/pytorch/rl/pull/2451
