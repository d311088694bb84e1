title: >-
  `evaluate_episodes` on the second card takes a context on the first
outcome: leak
cases:
  - case: "subject=evaluator, device=cuda:1, calls=episodes"
    symptom: "stray_context"
    fails: 5/5
    style: stock
    style_holds: [0.15.0, 0.15.0]
cause: >-
  0.15.0: it rolls the env out with `auto_cast_to_device`, and `envs/common.py:4597` then calls
  `torch.cuda.synchronize()` without a device
way_round: Give the program only the card that it uses, with `CUDA_VISIBLE_DEVICES`
cost: One context on card 0
follows: "torchrl: only 0.15.0 has the method"
since: 0.15.0
