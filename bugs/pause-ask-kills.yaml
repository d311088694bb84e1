title: "`get_distant_attr` during `pause()` kills the workers"
outcome: error
cases:
  - case: collector=sync, replay_buffer=extend, calls=start+pause_ask
    symptom: RuntimeError in _main_async_collector
    fails: 5/5
    style: stock
    style_holds: [0.13.3, 0.13.3]
    message: "RuntimeError: Expected msg='restart', got msg='get_distant_attr'"
cause: "0.13.3 `_runner.py:254` takes no message but `restart` while it is paused"
way_round: Ask before or after the pause
since: 0.13.3
fixed_in: 0.14.0
upstream:
  - https://github.com/pytorch/rl/issues/3940
