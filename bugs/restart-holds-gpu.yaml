title: >-
  A collector that was shut down keeps its GPU memory until Python next collects all garbage
outcome: leak
cases:
  - case: "policy_device=cuda:0, calls=age_restart"
    symptom: gpu_memory_grows
    fails: 5/5
    style: stock
    style_holds: [0.9.2, 0.15.0]
  - case: "storing_device=cuda:0, calls=age_restart"
    symptom: gpu_memory_grows
    fails: 3/5
    style: stock
    style_holds: [0.9.2, 0.15.0]
  - case: "own_device=cuda:0, calls=age_restart"
    symptom: gpu_memory_grows
    fails: 5/5
    style: stock
    style_holds: [0.8.1, 0.15.0]
cause: >-
  `shutdown()` leaves the collector in a cycle of references, with its copy of the policy and its
  last batch
way_round: Call `gc.collect()` after you drop a collector
cost: A policy and a batch for each collector that is made, as in evaluations
follows: "No axis: 0.14.1 has it on torch 2.7.1 with Python 3.11 and on 2.16.0 with 3.12"
since: 0.4.0
upstream:
  - https://github.com/pytorch/rl/issues/834
also_seen_as:
  - "GPU memory grows <- collector=sync, own_device=cuda:0, calls=age_restart"
  - "GPU memory grows <- collector=sync, policy_device=cuda:0, calls=age_restart"
  - "GPU memory grows <- collector=sync, policy_device=cuda:1, calls=age_restart"
  - "GPU memory grows <- collector=sync, policy_device=each, calls=age_restart"
