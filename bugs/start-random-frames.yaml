title: A multi-process collector refuses `start()` with `init_random_frames`
outcome: error
cases:
  - case: collector=sync, replay_buffer=extend, init_random_frames=12, calls=start
    symptom: RuntimeError in start
    fails: 5/5
    style: stock
    style_holds: [0.8.1, 0.10.0]
    message: "RuntimeError: Cannot currently start() a collector that requires random frames"
cause: 0.10.1 line 2470 refuses it as a feature that is missing
way_round: Leave out `init_random_frames`
since: 0.8.1
fixed_in: 0.11.0
upstream:
  - https://github.com/pytorch/rl/issues/3325
