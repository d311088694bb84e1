title: A program that leaves a started collector running can abort at its exit
outcome: error
cases:
  - case: "transform, policy=buffer, replay_buffer=extend, env_device=cuda:0, ending=open, calls=start+update"
    symptom: SIGABRT in libc.so.6
    fails: 1/5
    style: lean
    style_holds: [0.8.1, 0.15.0]
cause: >-
  0.13.1 `_single.py:1604` collects in a daemon thread, which Python ends at its exit wherever it
  is, also inside torch's C++ code
way_round: Call `async_shutdown()` before the program ends
since: 0.8.1
also_seen_as:
  - SIGABRT <- transform, replay_buffer=extend, reset_at_each_iter, ending=open_global, calls=start+update+send
