title: A collector on the second card takes a context on the first when it copies data
outcome: leak
cases:
  - case: "collector=sync, learner_device=cuda:1"
    symptom: stray_context
    fails: 5/5
    style: lean
    style_holds: [0.4.0, 0.15.0]
  - case: "collector=sync, policy_device=cuda:1"
    symptom: stray_context
    fails: 5/5
    style: stock
    style_holds: [0.6.0, 0.15.0]
  - case: "replay_buffer=extend, policy_device=cuda:1"
    symptom: stray_context
    fails: 5/5
    style: lean
    style_holds: [0.8.1, 0.15.0]
  - case: "own_device=cuda:1, replay_buffer=extend"
    symptom: stray_context
    fails: 5/5
    style: stock
    style_holds: [0.8.1, 0.15.0]
  - case: "subject=batched, device=cuda:1"
    symptom: stray_context
    fails: 5/5
    style: stock
    style_holds: [0.14.1, 0.15.0]
  - case: "env=serial, own_device=cuda:1"
    symptom: "stray_context"
    fails: 5/5
    style: stock
    style_holds: [0.7.2, 0.15.0]
  - case: "policy_device=cuda:1, calls=next+resume"
    symptom: "stray_context"
    fails: 5/5
    style: stock
    style_holds: [0.5.0, 0.15.0]
  - case: "learner_device=cuda:1, replay_buffer=extend"
    symptom: "stray_context"
    fails: 5/5
    style: lean
    style_holds: [0.8.1, 0.14.1]
  - case: "subject=evaluator, device=cuda:1, calls=evaluate_weights+evaluate_weights"
    symptom: "stray_context"
    fails: 5/5
    style: lean
    style_holds: [0.12.0, 0.14.1]
cause: >-
  tensordict 0.15.7: after a copy from a card, `_sync_cuda_transfer` (`base.py:168`) records its
  event on the current device, and not on the one that it copied from
way_round: Give the program only the card that it uses, with `CUDA_VISIBLE_DEVICES`
cost: One context on card 0 for each process that copies
follows: "No axis: 0.14.1 has it on torch 2.7.1 with Python 3.11 and on 2.16.0 with 3.12"
since: 0.4.0
also_seen_as:
  - "stray context <- use_buffers=False, policy_device=cuda:1, calls=next+resume"
  - "stray context <- learner_device=cuda:1, policy_device=cpu"
