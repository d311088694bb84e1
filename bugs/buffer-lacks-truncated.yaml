title: A buffer that workers fill lacks the `truncated` of `max_frames_per_traj`
outcome: wrong-data
cases:
  - case: collector=sync, replay_buffer=extend, max_frames_per_traj=4
    symptom: wrong_done_flags
    fails: 5/5
    style: stock
    style_holds: [0.8.1, 0.15.0]
cause: "0.15.0: `_multi_base.py:1147` lays the storage out from an env without the step counter"
way_round: Extend the buffer in your own loop
since: 0.8.1
