title: >-
  With a `policy_factory` and random frames, a buffer that workers fill lacks the policy's other
  outputs
outcome: wrong-data
cases:
  - case: collector=sync, policy=outputs, policy_factory, replay_buffer=extend, init_random_frames=12
    symptom: wrong_policy_output
    fails: 5/5
    style: stock
    style_holds: [0.8.1, 0.15.0]
cause: >-
  0.15.0: `_multi_base.py:1131` lets the first write lay the storage out, and that has only random
  frames
way_round: Pass a `policy`, or leave out `init_random_frames`
since: 0.8.1
