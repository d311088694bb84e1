title: An async collector's `reset()` kills a worker that was waiting to hand in a batch
outcome: error
cases:
  - case: collector=async, workers=3, calls=next+reset
    symptom: RuntimeError in _main_async_collector_impl
    fails: 5/5
    style: stock
    style_holds: [0.9.2, 0.15.0]
    message: "RuntimeError: Unexpected message after time out: msg=reset"
cause: >-
  0.15.0: `_runner.py:468` leaves `has_timed_out` set, as no other message does, so line 256
  raises
way_round: Reset before the first batch
since: 0.4.0
