title: An `AsyncEnvPool` of processes cannot be made of envs with different non-tensor specs
outcome: error
cases:
  - case: "subject=batched, processes, observation=own_text"
    symptom: "RuntimeError in set"
    fails: 5/5
    style: lean
    style_holds: [0.12.0, 0.13.3]
    message: "RuntimeError: Cannot modify a locked Composite"
cause: >-
  0.13.3 `envs/async_envs.py:587` stacks the workers' specs lazily when they differ, and
  `envs/common.py:639` cannot add to the locked ones inside
way_round: Give each member's `NonTensor` spec the same example
since: 0.12.0
fixed_in: 0.14.1
