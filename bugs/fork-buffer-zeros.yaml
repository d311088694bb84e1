title: Under `fork`, a buffer that workers fill holds zeros
outcome: wrong-data
cases:
  - case: collector=sync, start_method=fork, replay_buffer=extend
    symptom: broken_transition
    fails: 5/5
    style: lean
    style_holds: [0.8.1, 0.15.0]
cause: >-
  0.15.0: The storage enters shared memory only when pickled,
  `data/replay_buffers/storages/tensor.py:514`
way_round: Use `spawn`
since: 0.8.1
