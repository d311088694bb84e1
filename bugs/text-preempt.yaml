title: Preemption raises when an observation is not a tensor
outcome: error
cases:
  - case: collector=sync, observation=text, preemptive_threshold=0.5
    symptom: ValueError in iterator > names
    fails: 5/5
    style: full
    message: "ValueError: Not all dim names match, got ['time'] and [None]."
cause: >-
  0.15.0: `_multi_sync.py:450` names the last dimension of the joined batch, which a preempted
  worker's stack of non-tensor entries refuses
way_round: Leave out preemption
since: 0.7.2
