title: An async collector with `trajs_per_batch` raises while its buffer is still empty
outcome: error
cases:
  - case: "collector=async, replay_buffer=extend, trajs_per_batch=2, calls=age_next"
    symptom: "AttributeError in _get_from_queue"
    fails: 5/5
    style: stock
    style_holds: [0.12.0, 0.13.3]
    message: "AttributeError: 'NoneType' object has no attribute 'clone'"
cause: >-
  0.13.3 `_multi_async.py:215` takes an empty buffer for none, and clones a batch that was never
  sent
way_round: Make `frames_per_batch` longer than an episode
since: 0.12.0
fixed_in: 0.14.0
upstream:
  - https://github.com/pytorch/rl/pull/3940
