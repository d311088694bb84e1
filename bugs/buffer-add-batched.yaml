title: "`extend_buffer=False` with a batched env kills the workers"
outcome: error
cases:
  - case: collector=sync, env=serial, replay_buffer=add
    symptom: RuntimeError in set > _check_new_batch_size
    fails: 5/5
    style: stock
    style_holds: [0.11.1, 0.15.0]
    message: "RuntimeError: the Tensor terminated has shape torch.Size([N, N]) which is incompatible with"
cause: >-
  0.15.0: `_single.py:2237` adds single steps to a storage that `_multi_base.py:1168` lays out for
  rollouts
way_round: Pass `extend_buffer=True`
since: 0.11.1
upstream:
  - https://github.com/pytorch/rl/issues/2617
