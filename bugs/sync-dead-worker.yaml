title: A dead worker hangs a sync collector
outcome: hang
cases:
  - case: collector=sync, fault=raise
    symptom: hang in iterator
    fails: 5/5
    style: stock
    style_holds: [0.5.0, 0.6.0]
cause: "0.4.0 line 2048 waits without a limit"
way_round: None. The worker's own traceback is in the output
since: 0.4.0
fixed_in: 0.7.1
upstream:
  - https://github.com/pytorch/rl/issues/2774
also_seen_as:
  - hang in collecting <- torchrl.iterator
