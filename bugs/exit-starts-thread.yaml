title: A program can hang at its exit although it has shut its multi-process collector down
outcome: hang
cases:
  - case: collector=sync, ending=exit, calls=next
    symptom: hang at exit in shutdown
    fails: 5/5
    style: stock
    style_holds: [0.11.1, 0.15.0]
cause: >-
  0.15.0: a weight-sync scheme's `__del__` writes to a queue (`weight_update/_shared.py:1364`).
  That starts a thread, and one that is started during Python's exit never runs
way_round: Drop the collector and call `gc.collect()` before the program ends
since: 0.11.1
