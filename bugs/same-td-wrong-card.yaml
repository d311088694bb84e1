title: With `return_same_td`, a collector on the second card takes a context on the first
outcome: leak
cases:
  - case: "own_device=cuda:1, return_same_td"
    symptom: stray_context
    fails: 5/5
    style: stock
    style_holds: [0.7.2, 0.15.0]
cause: >-
  0.15.0: `_single.py:1878` enters a stream of card 1 while card 0 is current, and torch restores
  card 0's stream afterwards
way_round: Leave out `return_same_td`
cost: One context on card 0 for each collector
follows: "No axis: 0.14.1 has it on torch 2.7.1, and so has 0.15.0 on 2.16.0"
since: 0.4.0
