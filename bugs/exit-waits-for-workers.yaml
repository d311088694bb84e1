title: A program that does not call `shutdown()` or `close()` never exits
outcome: hang
cases:
  - case: collector=sync, ending=open, calls=next
    symptom: hang at exit
    fails: 5/5
    style: stock
    style_holds: [0.6.0, 0.15.0]
  - case: collector=sync, ending=open_global
    symptom: hang at exit
    fails: 5/5
    style: stock
    style_holds: [0.5.0, 0.15.0]
  - case: env=parallel, ending=open, calls=next
    symptom: hang at exit
    fails: 5/5
    style: stock
    style_holds: [0.11.1, 0.15.0]
  - case: subject=batched, processes, ending=open, calls=next
    symptom: hang at exit
    fails: 5/5
    style: stock
    style_holds: [0.13.3, 0.15.0]
  - case: subject=evaluator, processes, ending=open, calls=queue
    symptom: hang at exit
    fails: 5/5
    style: stock
    style_holds: [0.12.0, 0.15.0]
  - case: subject=evaluator, env=parallel, ending=open_global
    symptom: hang at exit
    fails: 5/5
    style: lean
    style_holds: [0.14.1, 0.15.0]
  - case: "subject=env, ending=open_global"
    symptom: "hang at exit"
    fails: 5/5
    style: stock
    style_holds: [0.11.1, 0.15.0]
cause: >-
  0.15.0: workers are no daemons (`_multi_base.py:1576`, `envs/batched_envs.py:2177`), and Python
  waits for them before it runs the `__del__` that would end them
way_round: Call `shutdown()` or `close()` in a `finally`
since: 0.4.0
also_seen_as:
  - hang at exit <- subject=evaluator, processes, ending=open_global
  - hang at exit <- subject=batched, processes, replay_buffer=extend, ending=open, calls=start
