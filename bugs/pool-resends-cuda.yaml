title: An `AsyncEnvPool` of processes cannot step envs that are on a GPU, and waits for ever
outcome: child-cuda
cases:
  - case: "subject=env, env=process_pool, own_device=cuda:0"
    symptom: "RuntimeError in _share_cuda_"
    fails: 5/5
    style: stock
    style_holds: [0.8.1, 0.15.0]
    message: "RuntimeError: Attempted to send CUDA tensor received from another process; this is not"
cause: >-
  0.15.0: `envs/async_envs.py:1689` answers with the step's input too, whose CUDA tensors the worker
  received. The queue's thread only prints the exception
way_round: Use `backend="threading"`, or a `ParallelEnv`
follows: "No axis: 0.8.1 has it on torch 2.7.1, and 0.15.0 on 2.16.0"
since: 0.8.1
