title: With every device set to `cpu`, each process takes a CUDA context, until the GPU is full
outcome: gpu-oom
cases:
  - case: env=parallel
    symptom: stray_context
    fails: 5/5
    style: lean
    style_holds: [0.4.0, 0.4.0]
cause: >-
  tensordict 0.4.0: `_sync_all` calls `torch.cuda.synchronize()` after each copy, whenever a GPU
  is present
way_round: Set `CUDA_VISIBLE_DEVICES=""`
cost: One context for each process, also for each env's worker
follows: "torchrl or tensordict: on torch 2.4.1, 0.4.0 fills the GPU and 0.5.0 does not"
since: 0.4.0
fixed_in: 0.5.0
upstream:
  - https://github.com/pytorch/rl/issues/2346
also_seen_as:
  - CUDA out of memory <- torch.synchronize
  - stray context <- tensordict._sync_all
  - stray context <- plain
  - stray context <- subject=env
