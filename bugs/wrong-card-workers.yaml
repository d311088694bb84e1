title: Each worker of a `ParallelEnv` on the second card takes a context on the first
outcome: leak
cases:
  - case: "subject=env, own_device=cuda:1"
    symptom: stray_context
    fails: 5/5
    style: stock
    style_holds: [0.7.2, 0.15.0]
cause: "0.15.0: `envs/batched_envs.py:3538` records an event on the current device"
way_round: Give the program only the card that it uses, with `CUDA_VISIBLE_DEVICES`
cost: One context on card 0 for each env
follows: "No axis: 0.14.1 has it on torch 2.7.1 with Python 3.11 and on 2.16.0 with 3.12"
since: 0.4.0
