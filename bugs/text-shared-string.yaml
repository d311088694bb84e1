title: A multi-process collector with a storing device raises when an observation is a string
outcome: error
cases:
  - case: collector=sync, observation=text, policy_device=each
    symptom: RuntimeError in assert_spawning
    fails: 5/5
    style: stock
    style_holds: [0.7.2, 0.15.0]
    message: "RuntimeError: SynchronizedString objects should only be shared between processes through"
cause: >-
  0.15.0: `_runner.py:421` turns the string into a shared value, which line 447 cannot put in a
  queue
way_round: Give the collector no device
since: 0.7.2
