title: A collector whose devices are `cpu` takes a CUDA context
outcome: leak
cases:
  - case: policy_device=cpu
    symptom: stray_context
    fails: 5/5
    style: stock
    style_holds: [0.5.0, 0.10.0]
cause: "0.9.2 line 1546: `rollout` calls `torch.cuda.synchronize()` whenever a GPU is present"
way_round: Set `CUDA_VISIBLE_DEVICES=""`, or pass `no_cuda_sync=True` from 0.7
cost: One context for each collector and each of its workers
follows: "torchrl: on torch 2.7.1, 0.10.1 has it and 0.11.0 lacks it"
since: 0.4.0
fixed_in: 0.11.0
upstream:
  - https://github.com/pytorch/rl/pull/3269
also_seen_as:
  - stray context <- torchrl.rollout
