title: A buffer that workers fill keeps only the entries of the env, and none of the policy's others
outcome: wrong-data
cases:
  - case: collector=sync, policy=outputs, replay_buffer=extend
    symptom: wrong_policy_output
    fails: 5/5
    style: stock
    style_holds: [0.8.1, 0.12.0]
cause: 0.9.2 line 2195 lays the storage out from the env's fake data, which no policy has seen
way_round: Put a frame with all entries into the buffer, and empty it, before you make the collector
since: 0.8.1
fixed_in: 0.13.1
upstream:
  - https://github.com/pytorch/rl/issues/3716
