title: A buffer with a batched env kills the workers or hangs the collector
outcome: error
cases:
  - case: collector=sync, env=serial, replay_buffer=extend
    symptom: RuntimeError in set > _check_new_batch_size
    fails: 5/5
    style: stock
    style_holds: [0.8.1, 0.14.1]
    message: "RuntimeError: the Tensor th has shape torch.Size([N, N]) which is incompatible with the"
cause: >-
  0.13.3 `_multi_base.py:1032` lays the storage out for one step; 0.10.0 takes the number of envs
  for a rollout's length
way_round: Extend the buffer in your own loop
since: 0.8.1
fixed_in: 0.15.0
upstream:
  - https://github.com/pytorch/rl/issues/3240
also_seen_as:
  - hang after RuntimeError <- collector=sync, env=parallel, replay_buffer=extend
  - RuntimeError <- collector=sync, env=serial, replay_buffer=extend, max_frames_per_traj=4
