title: >-
  Without buffers, `trajs_per_batch` raises on a trajectory that has both random frames and a
  policy's other outputs
outcome: error
cases:
  - case: policy=outputs, trajs_per_batch=2, init_random_frames=12, use_buffers=False
    symptom: KeyError in _traj_ingest > _check_keys
    fails: 5/5
    style: stock
    style_holds: [0.12.0, 0.15.0]
    message: "KeyError: \"tensordict N has keys ['action', 'collector', 'done', 'echo', 'logits', 'next',"
cause: >-
  0.15.0: random frames lack the policy's other outputs, and `_traj_ingest` in `utils.py` joins
  them with frames that have those
way_round: Leave `use_buffers` on
since: 0.12.0
