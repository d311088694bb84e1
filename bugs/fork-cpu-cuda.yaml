title: Under `fork`, a collector on the CPU fails with CUDA errors in its workers
outcome: child-cuda
cases:
  - case: env=parallel, start_method=fork
    symptom: RuntimeError in _run_worker_pipe_shared_mem > _lazy_init
    fails: 5/5
    style: lean
    style_holds: [0.4.0, 0.4.0]
    message: "RuntimeError: Cannot re-initialize CUDA in forked subprocess"
cause: The parent takes a CUDA context, in tensordict's `_sync_all`, before it forks
way_round: Use `spawn`
follows: "Not known: 0.4.0 has it on torch 2.3.1, and 0.5.0 lacks it on 2.4.1"
since: 0.4.0
fixed_in: 0.5.0
also_seen_as:
  - CUDA after fork <- collector=sync, start_method=fork, policy_device=cpu, second_collector=restarted
  - hang after CUDA after fork <- env=parallel, start_method=fork
  - RuntimeError <- collector=sync, start_method=fork, parent_cuda
  - RuntimeError <- collector=sync, start_method=fork, parent_cuda, policy=recurrent
  - RuntimeError <- collector=sync, env=serial, start_method=fork, parent_cuda
