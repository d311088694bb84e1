title: An `AsyncEnvPool` of envs with a batch size cannot step
outcome: error
cases:
  - case: subject=env, env=thread_pool, env_batch_size
    symptom: RuntimeError in step_and_maybe_reset > _validate_value_devicefree
    fails: 5/5
    style: stock
    style_holds: [0.8.1, 0.14.1]
    message: "RuntimeError: batch dimension mismatch, got self.batch_size=torch.Size([N, N]) and"
  - case: subject=env, env=thread_pool, env_batch_size, calls=send+step
    symptom: RuntimeError in step_and_maybe_reset > _validate_value_generic
    fails: 5/5
    style: lean
    style_holds: [0.9.2, 0.14.1]
    message: "RuntimeError: batch dimension mismatch, got self.batch_size=torch.Size([N, N]) and"
  - case: "subject=env, env=thread_pool, env_batch_size, calls=reset+step_apart"
    symptom: "RuntimeError in step > _validate_value_devicefree"
    fails: 5/5
    style: stock
    style_holds: [0.9.2, 0.14.1]
    message: "RuntimeError: batch dimension mismatch, got self.batch_size=torch.Size([N, N]) and"
  - case: "subject=env, env=thread_pool, env_batch_size, transform=outer"
    symptom: "RuntimeError in _step > _validate_value_generic"
    fails: 5/5
    style: lean
    style_holds: [0.9.2, 0.14.1]
    message: "RuntimeError: batch dimension mismatch, got self.batch_size=torch.Size([N, N]) and"
  - case: "subject=env, env=thread_pool, env_batch_size, calls=send+step_apart"
    symptom: "RuntimeError in step > _validate_value_generic"
    fails: 5/5
    style: lean
    style_holds: [0.9.2, 0.14.1]
    message: "RuntimeError: batch dimension mismatch, got self.batch_size=torch.Size([N, N]) and"
cause: >-
  0.13.3 `envs/async_envs.py:336` and 348 give the data an index of one dimension, where it has
  two
way_round: Use envs without a batch size
since: 0.8.1
fixed_in: 0.15.0
also_seen_as:
  - IndexError <- subject=env, env=thread_pool, env_batch_size, transform=outer
