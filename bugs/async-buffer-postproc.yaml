title: An async collector with a buffer raises in `postproc`
outcome: error
cases:
  - case: collector=async, replay_buffer=extend, postproc
    symptom: AttributeError in iterator
    fails: 5/5
    style: stock
    style_holds: [0.8.1, 0.9.2]
    message: "AttributeError: 'NoneType' object has no attribute 'device'"
cause: "0.9.2 line 3268 gets no batch"
way_round: Extend the buffer in your own loop
since: 0.8.1
fixed_in: 0.10.0
upstream:
  - https://github.com/pytorch/rl/issues/3144
