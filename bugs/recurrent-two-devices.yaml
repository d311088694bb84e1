title: A recurrent policy on another device than its env makes the collector raise
outcome: error
cases:
  - case: "policy=recurrent, policy_device=cuda:0"
    symptom: RuntimeError in rollout > _stack_onto_
    fails: 5/5
    style: lean
    style_holds: [0.4.0, 0.15.0]
    message: "RuntimeError: Expected all tensors to be on the same device, but found at least two devices,"
cause: >-
  0.15.0: `_single.py:2192` leaves the policy's next state on its own device, and `rollout` stacks
  that with the state that the env's reset made
way_round: Put both on one device
since: 0.4.0
