title: An env that gives only `done` never terminates
outcome: wrong-data
cases:
  - case: done=done
    symptom: wrong_done_flags
    fails: 5/5
    style: full
cause: >-
  0.4.0: `envs/common.py:1531` fills with zeros the `terminated` that `_complete_done` has just
  derived
way_round: Return both flags from `_step`
since: 0.4.0
fixed_in: 0.5.0
upstream:
  - https://github.com/pytorch/rl/issues/2291
  - https://github.com/pytorch/rl/pull/2294
also_seen_as:
  - wrong done flags <- subject=env, done=done, calls=step+step
