title: "`split_trajs` raises when workers are preempted, or returns padding as frames"
outcome: error
cases:
  - case: collector=sync, workers=3, split_trajs, preemptive_threshold=0.5
    symptom: RuntimeError in split_trajectories > split
    fails: 4/5
    style: full
    message: "RuntimeError: split_with_sizes expects split_sizes to sum exactly to N (input tensor's size at"
  - case: collector=sync, split_trajs, preemptive_threshold=0.5
    symptom: broken_transition
    fails: 5/5
    style: full
cause: >-
  0.15.0: `utils.py:249` takes all padding for one trajectory, and `_multi_sync.py:395` shifts its
  id of -1 into a real one
way_round: Use only one of the two
since: 0.4.0
upstream:
  - https://github.com/pytorch/rl/issues/963
also_seen_as:
  - RuntimeError <- collector=sync, split_trajs, preemptive_threshold=0.5
  - RuntimeError <- collector=sync, exploration_type=MEAN, split_trajs, preemptive_threshold=0.5
  - broken transition <- collector=sync, start_method=fork, split_trajs, preemptive_threshold=0.5
  - RuntimeError <- collector=sync, observation=text, split_trajs, preemptive_threshold=0.5
