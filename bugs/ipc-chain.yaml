title: Weight updates through a queue overflow the stack at exit, after about 20,000 of them
outcome: segfault
cases:
  - case: "collector=sync, learner_device=cuda:0, scheme=queue, calls=age_update"
    symptom: "SIGSEGV stack overflow in torch::CudaIPCSentData::~CudaIPCSentData"
    fails: 5/5
    style: lean
    rounds: {"2.7.1": 20250}
cause: >-
  0.13.3: `weight_update/_mp.py:541` sends the same CUDA storage at each update. torch wraps its
  deleter once more for each send, and later frees that chain by recursion
way_round: Send a copy of the weights, or use `SharedMemWeightSyncScheme`
since: 0.13.3
upstream:
  - https://github.com/pytorch/pytorch/issues/127622
  - https://github.com/pytorch/pytorch/issues/131066
