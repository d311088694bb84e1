title: A `ParallelEnv` calls a lambda without its `create_env_kwargs`
outcome: error
cases:
  - case: "env=parallel, one_maker=lambda"
    symptom: "TypeError in __call__"
    fails: 5/5
    style: stock
    style_holds: [0.11.1, 0.15.0]
    message: "TypeError: Env.__init__() missing N required positional argument: 'name'"
  - case: "subject=env, one_maker=lambda"
    symptom: "TypeError in __call__"
    fails: 5/5
    style: stock
    style_holds: [0.11.1, 0.15.0]
    message: "TypeError: Env.__init__() missing N required positional argument: 'name'"
  - case: "env=parallel, one_maker=lambda, set_truncated"
    symptom: "TypeError in __call__ > <lambda>"
    fails: 5/5
    style: lean
    style_holds: [0.11.1, 0.15.0]
    message: "TypeError: make_env() missing N required positional argument: 'name'"
  - case: "subject=env, one_maker=lambda, env_batch_size"
    symptom: "TypeError in __call__ > <lambda>"
    fails: 5/5
    style: lean
    style_holds: [0.11.1, 0.15.0]
    message: "TypeError: make_batch_of_one() missing N required positional argument: 'name'"
cause: >-
  0.15.0: `envs/batched_envs.py:294` wraps the lambda in an `EnvCreator`, which makes an env at
  once and is not given the arguments
way_round: Pass a named function or a class
since: 0.11.1
