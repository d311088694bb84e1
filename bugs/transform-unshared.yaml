title: A multi-process collector cannot start with a buffer that has a transform over time
outcome: error
cases:
  - case: collector=sync, replay_buffer=extend, storage=transform
    symptom: RuntimeError in __getstate__
    fails: 5/5
    style: stock
    style_holds: [0.8.1, 0.14.1]
    message: "RuntimeError: Cowardly refusing to share a storage of type <class"
cause: >-
  0.13.3 `_multi_base.py:1032` lays the storage out from one fake step, which `MultiStepTransform`
  holds back, so there is no storage to share
way_round: Extend the buffer in your own loop
since: 0.8.1
fixed_in: 0.15.0
