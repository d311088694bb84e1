title: >-
  An async collector hangs after `state_dict()`, `load_state_dict()` or `getattr_env()` between
  batches
outcome: hang
cases:
  - case: collector=async, calls=next+next+reload+next
    symptom: hang in _get_from_queue
    fails: 5/5
    style: full
  - case: collector=async, calls=next+next+ask+next
    symptom: hang in _get_from_queue
    fails: 1/5
    style: full
cause: >-
  0.15.0: a worker that gets a message drops its rollout and waits (`_runner.py:371`). `reset()`
  tells it to go on (`_multi_async.py:309`), and these calls do not
way_round: Make those calls only before the first batch
since: 0.4.0
also_seen_as:
  - hang <- collector=async, replay_buffer=extend, calls=next+reload+next
