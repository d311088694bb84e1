title: "`load_state_dict(state_dict())` raises in a multi-process collector with a CUDA policy"
outcome: child-cuda
cases:
  - case: "collector=sync, policy_device=cuda:0, calls=reload"
    symptom: RuntimeError in load_state_dict > _share_cuda_
    fails: 5/5
    style: stock
    style_holds: [0.11.1, 0.15.0]
    message: "RuntimeError: Attempted to send CUDA tensor received from another process; this is not"
cause: "0.15.0: `_multi_base.py:2246` sends on the CUDA tensors that it received"
way_round: Use a CPU policy, or one process
follows: "torchrl: on torch 2.7.1, 0.9.2 lacks it and 0.11.1 has it"
since: 0.11.1
also_seen_as:
  - "CUDA tensor sent on <- collector=sync, policy_device=cuda:0, state_dict"
