title: A multi-process collector with `NoWeightSyncScheme` loses its workers
outcome: error
cases:
  - case: collector=sync, policy_factory, scheme=none
    symptom: AttributeError in _resolve_attr
    fails: 5/5
    style: stock
    style_holds: [0.12.0, 0.12.0]
    message: "AttributeError: Attribute policy from ['policy'] not found in =None"
cause: >-
  0.12.0 `_runner.py:270` asks the scheme for its model, and `weight_update/_noupdate.py:45` keeps
  no collector in which to find it
way_round: Leave out the scheme
since: 0.12.0
fixed_in: 0.13.1
