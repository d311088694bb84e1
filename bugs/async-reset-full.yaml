title: An async collector's `reset()` or `set_seed()` raises once it has begun to collect
outcome: error
cases:
  - case: collector=async, calls=next+reset
    symptom: Exception in reset
    fails: 5/5
    style: stock
    style_holds: [0.5.0, 0.15.0]
    message: "Exception: self.queue_out is full"
cause: >-
  0.15.0: `_multi_async.py:308` waits for the queue to empty, which only the caller's own loop
  could do
way_round: Reset or seed before the first batch
since: 0.4.0
