include: {torch: 2.7.1} # a matrix needs a stack; the one that is installed runs in its place
# The settings are given, since the defaults differ between the two devices.
defaults: {trials: 1}
scenarios:
  forked-driver: {script: probes.py, args: [forked_driver]}
  forked-torch: {script: probes.py, args: [forked_torch]}
  no-room: {script: probes.py, args: [no_room]}
  room: {script: probes.py, args: [room]}
  driver-fault: {script: probes.py, args: [driver_fault]}
  early-read: {script: probes.py, args: [early_read]}

  bad-index: {script: probes.py, args: [bad_index]}
  gpu-cases: {pytest: [gpu_cases.py], env: {PYTEST_DISABLE_PLUGIN_AUTOLOAD: 1}}
  native-ppo: {with: {steps: 256}}
  native-ppo-1-worker: {with: {steps: 256}}
  native-ppo-4-workers: {with: {steps: 256}}
  native-ppo-soak: {with: {steps: 256, duration: 10s}}
  native-ppo-soak-no-sync: {with: {steps: 256, duration: 10s}}
  cpu-fanout: {with: {collectors: 2, workers: 2, room: 5}}
  cpu-fanout-hidden: {with: {collectors: 2, workers: 2, room: 5}}
  child-cuda: {}
  child-cuda-policy: {}
  child-cuda-fork: {}
  worker-death: {}
  stress: # chosen cases, since shrinking what a search finds can take longer than a part has
    trials: 1
    with:
      case:
        - policy_device=cuda:0, update_weights=by_hand, keep_batches
        - env=parallel, env_device=cuda:0, storing_device=cpu
        - collector=sync, device=cuda:0, keep_batches
        - collector=sync, policy_device=cuda:0, env_device=cpu, update_weights=each_batch
        - collector=async, policy_device=cuda:0, storing_device=cpu, max_frames_per_traj=4
        - collector=sync, policy_device=cuda:0, fault=kill
        # What a process holds: its stream, its contexts, its memory and the driver's own files.
        - return_same_td, policy_device=cuda:0, env_device=cpu
        - collector=sync, env=parallel, policy_device=cpu
        - policy_device=cpu, storing_device=cuda:1 # not run where there is one card
        - collector=sync, device=cuda:0, calls=age_next
        - collector=sync, device=cuda:0, calls=restart+next
        # CUDA in children, the interpreter's exit, and a stack that overflows.
        - collector=sync, start_method=fork, parent_cuda, policy_device=cpu
        - collector=sync, env=parallel, own_device=cuda:0, calls=pass_on
        - collector=sync, device=cuda:0, ending=global
        - collector=sync, learner_device=cuda:0, scheme=queue, calls=age_update
