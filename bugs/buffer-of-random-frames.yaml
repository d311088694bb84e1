title: >-
  With random frames, a started collector's buffer raises `KeyError` at the policy's other outputs
outcome: error
cases:
  - case: policy=outputs, replay_buffer=extend, init_random_frames=12, calls=start
    symptom: in a thread, KeyError in set > _default_get
    fails: 5/5
    style: stock
    style_holds: [0.13.3, 0.15.0]
cause: >-
  0.13.1: the first write (`_single.py:1514`) lays the storage out, and its random frames lack the
  policy's other outputs
way_round: Leave out `init_random_frames`
since: 0.12.0
also_seen_as:
  # 0.12.0 handles the KeyError with a shutdown that joins its own thread
  - RuntimeError <- policy=outputs, replay_buffer=extend, init_random_frames=12, calls=start
