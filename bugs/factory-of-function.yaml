title: A multi-process collector raises if its `policy_factory` returns a plain function
outcome: error
cases:
  - case: collector=sync, policy=function, policy_factory
    symptom: AttributeError in _get_params_map > _from_module
    fails: 5/5
    style: stock
    style_holds: [0.11.1, 0.11.1]
    message: "AttributeError: 'function' object has no attribute '_parameters'"
cause: 0.11.0 `weight_update/_shared.py:431` reads the weights of whatever the factory makes
way_round: Pass the function as `policy`
since: 0.11.0
fixed_in: 0.12.0
upstream:
  - https://github.com/pytorch/rl/issues/3661
