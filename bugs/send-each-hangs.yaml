title: Sending each worker its own weights hangs if the collector moves the policies to a `policy_device`
outcome: hang
cases:
  - case: "collector=sync, policy_factory=each, policy_device=cuda:0, calls=send_each"
    symptom: hang in _wait_for_ack
    fails: 5/5
    style: stock
    style_holds: [0.11.1, 0.12.0]
cause: >-
  0.12.0 `weight_update/_shared.py:1005` logs the worker's failure to apply the weights, and sends
  no answer
way_round: Make the policies and the envs on that device, and leave out `policy_device`
since: 0.11.1
fixed_in: 0.13.1
