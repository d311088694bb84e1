title: A collector on the second card takes a context on the first when it leaves its stream
outcome: leak
cases:
  - case: "own_device=cuda:1"
    symptom: stray_context
    fails: 5/5
    style: stock
    style_holds: [0.7.2, 0.13.3]
cause: >-
  0.13.3: `_single.py:1491` enters a stream of card 1 while card 0 is current, and torch restores
  card 0's stream afterwards
way_round: Give the program only the card that it uses, with `CUDA_VISIBLE_DEVICES`
cost: One context on card 0 for each collector
follows: "torchrl: on torch 2.7.1, 0.13.3 has it and 0.14.0 lacks it"
since: 0.4.0
fixed_in: 0.14.0
also_seen_as:
  - "stray context <- policy_device=cuda:1"
