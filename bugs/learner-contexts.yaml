title: Workers whose policy is on the CPU take a context on the learner's card
outcome: leak
cases:
  - case: "collector=sync, learner_device=cuda:0, policy_device=cpu"
    symptom: stray_context
    fails: 5/5
    style: lean
    style_holds: [0.4.0, 0.14.1]
cause: >-
  0.13.3: a worker's arguments hold the learner's CUDA tensors, and unpickling those opens their
  IPC handles
way_round: Give the collector a copy of the policy that is on the CPU
cost: One context for each worker
follows: >-
  torch or Python: 0.14.1 has it on torch 2.7.1 with Python 3.11, and lacks it on 2.16.0 with 3.12.
  0.15.0 needs torch 2.11 or newer, and ran only on 2.16.0
since: 0.4.0
fixed_in: 0.15.0
