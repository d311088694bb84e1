title: Workers whose policy is on the CPU take a context on the learner's card
outcome: leak
cases:
  - case: "collector=sync, learner_device=cuda:0, policy_device=cpu"
    symptom: stray_context
    fails: 5/5
    style: stock
cause: >-
  0.13.3: a worker's arguments hold the learner's CUDA tensors, and unpickling those opens their
  IPC handles
way_round: Give the collector a copy of the policy that is on the CPU
cost: One context for each worker
since: 0.9.2
