title: >-
  `AsyncBatchedCollector.server_stats()` raises before the first batch if the server is a process
outcome: error
cases:
  - case: "subject=batched, processes, exchange=slots, calls=describe"
    symptom: "RuntimeError in _request_control"
    fails: 5/5
    style: stock
    style_holds: [0.15.0, 0.15.0]
    message: "RuntimeError: ProcessInferenceServer is not running"
cause: >-
  0.15.0: `_async_batched.py:1629` asks a server that starts only with the first batch, where its
  docstring promises statistics "when available" and a thread server gives them
way_round: Ask after the first batch
since: 0.15.0
