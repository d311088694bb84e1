title: "`reset_at_each_iter` raises when an observation is not a tensor"
outcome: error
cases:
  - case: observation=text, reset_at_each_iter
    symptom: RuntimeError in rollout > _reset_batch_size
    fails: 5/5
    style: stock
    style_holds: [0.7.2, 0.15.0]
    message: "RuntimeError: devices differ, got cpu and None"
  - case: observation=text, replay_buffer=extend, reset_at_each_iter, calls=start
    symptom: in a thread, RuntimeError in <listcomp> > _reset_batch_size
    fails: 5/5
    style: stock
    style_holds: [0.8.1, 0.15.0]
    message: "RuntimeError: devices differ, got cpu and None"
cause: >-
  0.15.0: `_single.py:2124` keeps the env's device on the reset entry, which line 2220 clears from
  all others, so they cannot be stacked
way_round: None known
since: 0.7.2
