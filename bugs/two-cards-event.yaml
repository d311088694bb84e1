title: A multi-process collector raises if its env and its policy are on different cards
outcome: error
cases:
  - case: "collector=sync, own_device=cuda:0, policy_device=cuda:1"
    symptom: RuntimeError in iterator > record
    fails: 5/5
    style: stock
    style_holds: [0.7.2, 0.15.0]
    message: "RuntimeError: Event device"
cause: "0.15.0: `_single.py:1898` records the event of each card on the stream of one"
way_round: Pass a `storing_device`
since: 0.4.0
unless: [storing_device]
