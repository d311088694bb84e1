title: A weight update waits for ever for a dead worker
outcome: hang
cases:
  - case: collector=sync, calls=kill+update
    symptom: hang in _wait_for_ack
    fails: 5/5
    style: stock
    style_holds: [0.11.1, 0.15.0]
  - case: collector=async, fault=raise, calls=train
    symptom: hang in _wait_for_ack
    fails: 5/5
    style: lean
    style_holds: [0.11.1, 0.13.3]
  - case: "collector=sync, policy_factory=each, calls=kill+send_each"
    symptom: "hang in _wait_for_ack"
    fails: 5/5
    style: stock
    style_holds: [0.11.1, 0.15.0]
cause: "0.15.0: `weight_update/_shared.py:960` waits without a timeout"
way_round: Use `SharedMemWeightSyncScheme(atomic=True)`, which raises after a timeout
since: 0.11.1
also_seen_as:
  - hang <- collector=async, update_weights=by_hand, fault=raise
  - hang <- collector=sync, replay_buffer=extend, fault=raise, calls=start+update
