title: A multi-process collector raises if its `postproc` is a plain function
outcome: error
cases:
  - case: collector=sync, postproc=function
    symptom: AttributeError in iterator
    fails: 5/5
    style: stock
    style_holds: [0.5.0, 0.9.2]
    message: "AttributeError: 'function' object has no attribute 'to'"
  - case: collector=async, postproc=function
    symptom: AttributeError in __init__
    fails: 5/5
    style: stock
    style_holds: [0.5.0, 0.7.2]
    message: "AttributeError: 'function' object has no attribute 'to'"
cause: 0.9.2 line 3023 moves it to a device, as it would a module
way_round: Apply the function in your own loop
since: 0.4.0
fixed_in: 0.10.0
upstream:
  - https://github.com/pytorch/rl/issues/3144
