title: >-
  A buffer's transform over time gets the fake batch that lays the storage out, and then raises
outcome: error
cases:
  - case: collector=sync, track_policy_version, replay_buffer=extend, storage=transform
    symptom: KeyError in _append_tensordict > _check_keys
    fails: 5/5
    style: stock
    style_holds: [0.15.0, 0.15.0]
    message: "KeyError: \"tensordict N has keys ['action', 'collector', 'done', 'echo', 'next',"
  - case: "collector=sync, replay_buffer=extend, storage=transform, policy_device=cuda:0"
    symptom: "RuntimeError in _append_tensordict > _cat"
    fails: 5/5
    style: lean
    style_holds: [0.15.0, 0.15.0]
    message: "RuntimeError: Attempted to concatenate tensors on different devices at key \"action\". Expected"
cause: >-
  0.15.0: `_multi_base.py:1170` extends the buffer with fake frames. `MultiStepTransform` holds
  some back, and cannot join them with real ones, which have other keys or devices
way_round: Extend the buffer in your own loop
since: 0.13.3
also_seen_as:
  - KeyError <- collector=sync, start_method=fork, track_policy_version, replay_buffer=extend, storage=transform
