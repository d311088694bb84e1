title: With `return_same_td`, the training loop runs on the collector's private CUDA stream
outcome: wrong-data
cases:
  - case: "return_same_td, policy_device=cuda:0"
    symptom: wrong_stream
    fails: 5/5
    style: lean
    style_holds: [0.4.0, 0.15.0]
  - case: "own_device=cuda:0, return_same_td"
    symptom: wrong_stream
    fails: 5/5
    style: stock
    style_holds: [0.7.2, 0.15.0]
cause: "0.15.0: `_single.py:1893` yields inside the stream's context"
way_round: Leave out `return_same_td`
since: 0.4.0
upstream:
  - https://github.com/pytorch/rl/pull/4146
