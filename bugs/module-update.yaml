title: >-
  A single collector's update fails for a module or a state dict, and so does a scheme whose
  strategy is `"state_dict"`
outcome: error
cases:
  - case: calls=send_module
    symptom: AttributeError in _maybe_fallback_update > __getattr__
    fails: 5/5
    style: stock
    style_holds: [0.11.1, 0.15.0]
    message: "AttributeError: 'Policy' object has no attribute 'data'"
  - case: collector=sync, scheme=state_dict, calls=send_module
    symptom: RuntimeError in _raise_on_failed_acks
    fails: 5/5
    style: stock
    style_holds: [0.15.0, 0.15.0]
    message: "RuntimeError: Weight update for model_id='policy' failed on the receiver side (worker N:"
  - case: collector=sync, scheme=state_dict, update_at_each_batch
    symptom: hang in _wait_for_ack
    fails: 5/5
    style: stock
    style_holds: [0.13.3, 0.14.1]
  - case: collector=sync, scheme=state_dict, calls=update
    symptom: hang in _wait_for_ack
    fails: 5/5
    style: stock
    style_holds: [0.13.3, 0.14.1]
  - case: collector=sync, scheme=state_dict, calls=train
    symptom: hang in _wait_for_ack
    fails: 5/5
    style: stock
    style_holds: [0.13.3, 0.14.1]
  - case: collector=sync, scheme=state_dict, calls=send_module
    symptom: hang in _wait_for_ack
    fails: 5/5
    style: stock
    style_holds: [0.13.3, 0.14.1]
  - case: collector=sync, scheme=state_dict, replay_buffer=extend, calls=start+pause_update
    symptom: hang in _wait_for_ack
    fails: 5/5
    style: lean
    style_holds: [0.13.3, 0.14.1]
  - case: "calls=send_dict"
    symptom: "AttributeError in _maybe_fallback_update"
    fails: 5/5
    style: stock
    style_holds: [0.11.1, 0.15.0]
    message: "AttributeError: 'collections.OrderedDict' object has no attribute 'data'"
cause: >-
  0.15.0: `_single.py:1762` reads `.data` of what it is given, as if that were a tensordict.
  `_base.py:1031` passes a module or a dict on unchanged, and `weight_update/_mp.py:541` hands
  it a state dict
way_round: >-
  Pass `TensorDict.from_module(module).data`, and leave a scheme's strategy at `"tensordict"`
since: 0.11.1
also_seen_as:
  - hang <- collector=sync, scheme=state_dict, calls=age_update
