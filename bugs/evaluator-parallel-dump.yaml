title: >-
  An `Evaluator` over a `ParallelEnv` kills the env's workers when it looks for a video recorder
outcome: error
cases:
  - case: subject=evaluator, env=parallel, per_env
    symptom: AttributeError in _resolve_nested_attr > __getattr__
    fails: 5/5
    style: lean
    style_holds: [0.15.0, 0.15.0]
    message: "AttributeError: 'EchoEnv' object has no attribute 'transform'"
  - case: subject=evaluator, env=parallel
    symptom: AttributeError in _resolve_nested_attr > __getattr__
    fails: 5/5
    style: lean
    style_holds: [0.12.0, 0.13.3]
    message: "AttributeError: 'EchoEnv' object has no attribute 'transform'"
  - case: subject=evaluator, env=parallel, transform
    symptom: TypeError in _run_worker_pipe_shared_mem > _call_impl
    fails: 5/5
    style: lean
    style_holds: [0.12.0, 0.13.3]
    message: "TypeError: Compose.forward() missing N required positional argument: 'tensordict'"
  - case: subject=evaluator, env=parallel, env_buffers=False
    symptom: AttributeError in _run_worker_pipe_direct > __getattr__
    fails: 5/5
    style: stock
    style_holds: [0.13.3, 0.13.3]
    message: "AttributeError: 'EchoEnv' object has no attribute 'transform'"
  - case: subject=evaluator, env=parallel, env_buffers=False, transform
    symptom: TypeError in _run_worker_pipe_direct > _call_impl
    fails: 5/5
    style: stock
    style_holds: [0.13.3, 0.13.3]
    message: "TypeError: Compose.forward() missing N required positional argument: 'tensordict'"
  - case: "subject=evaluator, env=parallel, policy=recurrent"
    symptom: "TypeError in _run_worker_pipe_shared_mem > _call_impl"
    fails: 5/5
    style: lean
    style_holds: [0.12.0, 0.13.3]
    message: "TypeError: TensorDictPrimer.forward() missing N required positional argument: 'tensordict'"
cause: >-
  0.15.0: `_evaluator.py:1596` reads `env.transform.dump`, which a `ParallelEnv` asks of workers
  that have no transform
way_round: Pass `dump_video=False`
since: 0.12.0
