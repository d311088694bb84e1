title: The training loop runs on the collector's private CUDA stream
outcome: wrong-data
cases:
  - case: "policy_device=cuda:0"
    symptom: wrong_stream
    fails: 5/5
    style: stock
    style_holds: [0.5.0, 0.13.3]
  - case: "own_device=cuda:0"
    symptom: wrong_stream
    fails: 5/5
    style: stock
    style_holds: [0.7.2, 0.13.3]
cause: "0.13.3: `_single.py:1491` enters the stream's context, and yields each batch inside it"
way_round: Pass `no_cuda_sync=True`, and synchronise yourself
since: 0.4.0
fixed_in: 0.14.0
unless: [no_cuda_sync]
upstream:
  - https://github.com/pytorch/rl/pull/4146
  - https://github.com/pytorch/rl/issues/4142
also_seen_as:
  - "wrong stream <- env=serial, batch_device=cuda:0"
