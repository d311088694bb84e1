title: A collector on the second card takes a context on the first when it waits for a copy
outcome: leak
cases:
  - case: "policy_device=cpu, storing_device=cuda:1"
    symptom: stray_context
    fails: 5/5
    style: stock
    style_holds: [0.5.0, 0.15.0]
  - case: "own_device=cuda:1, policy_device=cpu"
    symptom: stray_context
    fails: 5/5
    style: stock
    style_holds: [0.7.2, 0.15.0]
  - case: "policy_device=cuda:1, storing_device=cpu"
    symptom: "stray_context"
    fails: 5/5
    style: stock
    style_holds: [0.5.0, 0.15.0]
cause: >-
  0.15.0: `_single.py:77` calls `torch.cuda.synchronize()` without a device, so it also does not
  wait for the card that has the data. So does `_sync_all` in tensordict 0.5.0
way_round: Give the program only the card that it uses, with `CUDA_VISIBLE_DEVICES`
cost: One context on card 0 for each collector and each of its workers
follows: "No axis: 0.14.1 has it on torch 2.7.1 with Python 3.11 and on 2.16.0 with 3.12"
since: 0.4.0
also_seen_as:
  - "stray context <- learner_device=cuda:1"
