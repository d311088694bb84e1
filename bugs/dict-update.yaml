title: A multi-process collector raises when it is given a `state_dict` as its new weights
outcome: error
cases:
  - case: "collector=sync, calls=send_dict"
    symptom: "TypeError in _tensor_summary"
    fails: 5/5
    style: stock
    style_holds: [0.13.3, 0.15.0]
    message: "TypeError: OrderedDict.values() takes no arguments (N given)"
  - case: "collector=sync, calls=send_dict"
    symptom: "AttributeError in prepare_weights"
    fails: 5/5
    style: stock
    style_holds: [0.11.1, 0.12.0]
    message: "AttributeError: 'collections.OrderedDict' object has no attribute 'data'"
cause: >-
  0.15.0: `update_policy_weights_` lists a dict among what it takes, and
  `weight_update/_shared.py:1037` and 1043 use it as a tensordict
way_round: Pass `TensorDict.from_module(module).data`
since: 0.11.1
