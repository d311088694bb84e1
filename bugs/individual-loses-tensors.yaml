title: With `share_individual_td`, a `ParallelEnv` returns only the non-tensor entries of a reset
outcome: error
cases:
  - case: "env=parallel, env_sharing=individual, observation=text, replay_buffer=extend"
    symptom: "KeyError in rollout"
    fails: 5/5
    style: full
    message: "RuntimeError: TensorDictModule failed with operation\n    Policy()\n    in_keys=['state']"
  - case: "env=parallel, env_sharing=individual, observation=text, replay_buffer=extend, init_random_frames=12"
    symptom: "KeyError in set > _default_get"
    fails: 5/5
    style: stock
    style_holds: [0.12.0, 0.14.1]
    message: "KeyError: 'key \"done\" not found in TensorDict with keys [\\'action\\', \\'collector\\',"
  - case: "collector=sync, env=parallel, env_sharing=individual, observation=text"
    symptom: "KeyError in _run_processes"
    fails: 5/5
    style: full
    message: "KeyError: '\"Some tensors that are necessary for the module call may not have not been"
  - case: "env=parallel, env_sharing=individual, observation=text"
    symptom: "KeyError in _maybe_make_final_rollout"
    fails: 5/5
    style: full
    message: "RuntimeError: TensorDictModule failed with operation\n    Policy()\n    in_keys=['state']"
cause: >-
  0.13.3 `envs/batched_envs.py:2727` assigns them to the rows of a lazy stack, which replaces
  those rows
way_round: Leave `share_individual_td` off
since: 0.7.2
fixed_in: 0.15.0
also_seen_as:
  - broken transition <- env=parallel, env_sharing=individual, observation=text, replay_buffer=extend, init_random_frames=12
