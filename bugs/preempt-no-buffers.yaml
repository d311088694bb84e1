title: Preemption with `use_buffers=False` kills a worker
outcome: error
cases:
  - case: collector=sync, preemptive_threshold=0.5, use_buffers=False
    symptom: AttributeError in rollout
    fails: 5/5
    style: full
    message: "AttributeError: 'Collector' object has no attribute '_final_rollout'"
cause: "0.15.0: `_single.py:2276` reads a buffer that was never made"
way_round: Leave `use_buffers` on
since: 0.5.0
also_seen_as:
  - hang after AttributeError <- collector=sync, preemptive_threshold=0.5, use_buffers=False
