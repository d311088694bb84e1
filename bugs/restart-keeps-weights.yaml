title: >-
  A multi-process collector that was shut down keeps its policy's copy on the GPU until the program
  ends
outcome: leak
cases:
  - case: "collector=sync, workers=1, policy_device=cuda:0, calls=age_restart"
    symptom: gpu_memory_grows
    fails: 3/3
    style: lean
    style_holds: [0.15.0, 0.15.0]
    fresh: true
cause: >-
  0.15.0: `_multi_base.py:1526` shares the copy in the arguments of a worker's process. Once
  tensordict is imported, Python's exit does not free those, so torch keeps the memory for a
  worker that has gone
way_round: Make one collector, and use it again
cost: A policy for each collector that is made, as in evaluations
follows: "No axis: 0.4.0 has it on torch 2.3.1, and so has 0.15.0 on 2.16.0"
since: 0.4.0
