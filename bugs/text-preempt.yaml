title: Preemption raises when an observation is not a tensor
outcome: error
cases:
  - case: collector=sync, observation=text, preemptive_threshold=0.5
    symptom: ValueError in iterator > names
    fails: 5/5
    style: full
    message: "ValueError: Not all dim names match, got ['time'] and [None]."
  - case: collector=sync, observation=text, cat_results=-1, preemptive_threshold=0.5
    symptom: TypeError in iterator > _cat
    fails: 5/5
    style: full
    message: "TypeError: Multiple dispatch failed for 'torch.cat'; all __torch_function__ handlers"
  - case: "collector=sync, observation=text, preemptive_threshold=0.5, policy_device=cpu"
    symptom: "RuntimeError in iterator > _reset_batch_size"
    fails: 5/5
    style: full
    message: "RuntimeError: devices differ, got None and cpu"
cause: >-
  0.15.0: `_multi_sync.py:450` names the last dimension of the joined batch, which a preempted
  worker's stack of non-tensor entries refuses. 0.8.1 line 2876 cannot join that stack to a
  single entry
way_round: Leave out preemption
since: 0.7.2
