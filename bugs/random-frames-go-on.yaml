title: >-
  With a batched env and a buffer, `init_random_frames=12` makes all 48 frames of a run random
outcome: wrong-data
cases:
  - case: env=serial, replay_buffer=extend, init_random_frames=12
    symptom: wrong_random_frames
    fails: 5/5
    style: lean
    style_holds: [0.11.1, 0.15.0]
cause: >-
  0.15.0: `_single.py:2027` counts the buffer's rows, not frames. The line is from rl#3325.
  Bisection shows that it came in 0.11.0
way_round: Extend the buffer in your own loop
since: 0.11.1
upstream:
  - https://github.com/pytorch/rl/issues/3325
