title: With preemption, a dead worker hangs the collector
outcome: hang
cases:
  - case: collector=sync, preemptive_threshold=0.5, fault=raise
    symptom: hang in iterator
    fails: 5/5
    style: stock
    style_holds: [0.5.0, 0.12.0]
cause: "0.9.2 line 2860 spins without a limit"
way_round: Leave out preemption
since: 0.4.0
fixed_in: 0.13.2
upstream:
  - https://github.com/pytorch/rl/issues/3843
