title: "Weight updates fail with `MultiProcessWeightSyncScheme(\"state_dict\")`"
outcome: error
cases:
  - case: collector=sync, scheme=state_dict, calls=send_module
    symptom: RuntimeError in _raise_on_failed_acks
    fails: 5/5
    style: stock
cause: >-
  0.15.0: the worker reads `.data` of the weights that it receives, which a state dict lacks, in
  `weight_update/_mp.py`
way_round: "Use the default strategy, `\"tensordict\"`"
