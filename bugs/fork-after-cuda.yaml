title: Forked workers whose devices are `cpu` die in a CUDA call if their parent has used CUDA
outcome: child-cuda
cases:
  - case: collector=sync, start_method=fork, parent_cuda, policy_device=cpu
    symptom: RuntimeError in rollout > _lazy_init
    fails: 5/5
    style: stock
    style_holds: [0.5.0, 0.10.0]
    message: "RuntimeError: Cannot re-initialize CUDA in forked subprocess"
cause: "0.9.2 line 1546: `rollout` calls `torch.cuda.synchronize()` whenever a GPU is present"
way_round: Use `spawn`
follows: "torchrl: on torch 2.7.1, 0.10.1 has it and 0.11.0 lacks it"
since: 0.5.0
fixed_in: 0.11.0
upstream:
  - https://github.com/pytorch/rl/pull/3269
