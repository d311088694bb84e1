title: Weight updates through a queue overflow the stack at exit, after some 20,000 of them or more
outcome: segfault
cases:
  - case: "collector=sync, learner_device=cuda:0, scheme=queue, calls=age_update"
    symptom: "SIGSEGV stack overflow in torch::CudaIPCSentData::~CudaIPCSentData"
    fails: 5/5
    style: lean
    style_holds: [0.11.1, 0.14.1]
    rounds: {"2.7.1": 20250, "2.16.0": 87750}
cause: >-
  0.13.3: `weight_update/_mp.py:541` sends the same CUDA storage at each update. torch wraps its
  deleter once more for each send, and later frees that chain by recursion
way_round: Send a copy of the weights, or use `SharedMemWeightSyncScheme`
follows: >-
  torchrl: 0.14.1 has it on torch 2.7.1 with Python 3.11 and on 2.16.0 with 3.12, and 0.15.0 lacks
  it on 2.16.0
since: 0.11.1
fixed_in: 0.15.0
upstream:
  - https://github.com/pytorch/pytorch/issues/127622
  - https://github.com/pytorch/pytorch/issues/131066
