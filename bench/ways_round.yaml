# How each known bug's way round changes its script in results/bugs. A bug has a list of ways, and
# a way is texts with what replaces them. An empty list means that there is no change to try.

x-hide-the-gpu: &hide-the-gpu
  "import torch\n": "import os\n\nos.environ['CUDA_VISIBLE_DEVICES'] = ''\nimport torch\n"
x-spawn: &spawn
  'set_start_method("fork"': 'set_start_method("spawn"'
x-buffers-on: &buffers-on
  "use_buffers=False": "use_buffers=True"
x-threads: &threads
  'backend="multiprocessing"': 'backend="threading"'
x-no-preemption: &no-preemption
  "preemptive_threshold=0.5,": ""
x-own-loop: &own-loop
  "replay_buffer=buffer,": ""
  "extend_buffer=True,": ""
  "for _ in collector:\n        pass": "for batch in collector:\n        buffer.extend(batch.reshape(-1))"
x-reset-first: &reset-first
  "collector.next()\n    collector.reset()": "collector.reset()\n    collector.next()"
x-each-batch-apart: &each-batch-apart
  "    wrong_traj_ids(delivered)": "    for batch in delivered:\n        wrong_traj_ids([batch])"
x-one-card: &one-card
  "import torch\n": "import os\n\nos.environ['CUDA_VISIBLE_DEVICES'] = '1'\nimport torch\n"
  '"cuda:1"': '"cuda:0"'

async-buffer-postproc: [*own-loop]
async-cuts-trajectory: [{MultiAsyncCollector: MultiSyncCollector}]
async-dead-worker: []
async-empty-buffer:
  - "frames_per_batch=1,": "frames_per_batch=12,"
    "range(400)": "range(10)"
async-load-hangs:
  - "    collector.load_state_dict(collector.state_dict())\n": ""
    "total_frames=-1\n    )": "total_frames=-1\n    )\n    collector.load_state_dict(collector.state_dict())"
async-postproc-device: [*buffers-on]
async-reset-full:
  - *reset-first
  - "collector.next()\n    collector.reset()": "collector.set_seed(1)\n    collector.next()"
async-reset-timeout: [*reset-first]
async-updates-once:
  - "fill_(2 + number)": "fill_(2 + number)\n        collector.update_policy_weights_()"
batched-loses-terminated: [{'.exclude("done")': ""}]
batched-two-cards: [{'env_device="cuda:0"': 'env_device="cuda:1"'}]
buffer-add-batched: [{extend_buffer=False: extend_buffer=True}]
buffer-batched-env: [*own-loop]
buffer-from-specs:
  - "    collector = Multi": "    example = make_env().rollout(1, policy)\n    example['collector', 'traj_ids'] = example['step_count'][..., 0]\n    buffer.extend(example)\n    buffer.empty()\n    collector = Multi"
buffer-lacks-outputs:
  - "policy_factory=make_outputs_policy,": "make_outputs_policy(),"
  - "init_random_frames=12,": ""
buffer-lacks-truncated: [*own-loop]
buffer-of-random-frames: [{"init_random_frames=12,": ""}]
cpu-contexts:
  - *hide-the-gpu
  - 'policy_device="cpu"': 'policy_device="cpu", no_cuda_sync=True'
dict-update:
  - "make_policy(2).state_dict()": "TensorDict.from_module(make_policy(2)).data"
    "import torch\n": "import torch\nfrom tensordict import TensorDict\n"
done-never-terminates: [{'.exclude("terminated")': ""}]
each-iter-keeps-id: [*each-batch-apart]
env-contexts: [*hide-the-gpu]
evaluator-loses-parameters: [{"PendulumEnv(), policy": "PendulumEnv(), make_policy()"}]
evaluator-old-episodes: [{'backend="process"': 'backend="thread"'}]
evaluator-parallel-dump: [{"max_steps=20,": "max_steps=20, dump_video=False,"}]
evaluator-wait-hangs:
  - "evaluator.trigger_eval(make_policy(2))\n        evaluator.wait()": "evaluator.evaluate(make_policy(2))"
exit-aborts-started:
  - "wait_for(buffer, 25)\n\n": "wait_for(buffer, 25)\n    collector.async_shutdown()\n\n"
exit-starts-thread:
  - "collector.shutdown()": "collector.shutdown()\n    del collector\n    import gc\n    gc.collect()"
exit-waits-for-workers:
  - "    faulthandler.dump_traceback_later": "    collector.shutdown()\n    faulthandler.dump_traceback_later"
factories-share-weights: []
factory-of-function:
  - "policy_factory=make_function_policy,": "make_function_policy(),"
fake-no-buffers:
  - "    collector.fake_tensordict()\n": ""
    "collector.next()": "collector.fake_tensordict()\n    collector.next()"
fork-after-cuda: [*spawn]
fork-buffer-zeros: [*spawn]
fork-cpu-cuda: [{'"fork"': '"spawn"'}]
fork-stale-weights: [*spawn]
ids-on-cpu: [{policy_device=: device=}]
individual-loses-tensors: [{", share_individual_td=True": ""}]
ipc-chain:
  - "update_policy_weights_()": "update_policy_weights_(TensorDict.from_module(policy).data.clone())"
  - MultiProcessWeightSyncScheme: SharedMemWeightSyncScheme
lambda-loses-kwargs:
  - "lambda name: PendulumEnv()": make_env
    "def make_batch": "def make_env(name):\n    return PendulumEnv()\n\n\ndef make_batch"
learner-contexts:
  - "makers, policy,": "makers, make_policy(),"
load-keeps-trajectories:
  - "    collector.load_state_dict(collector.state_dict())\n": ""
    "cat_results=\"stack\",\n    )": "cat_results=\"stack\",\n    )\n    collector.load_state_dict(collector.state_dict())"
loop-stream: [{"total_frames=48": "total_frames=48, no_cuda_sync=True"}]
module-update:
  - "(make_policy(2))": "(TensorDict.from_module(make_policy(2)).data)"
    "import torch\n": "import torch\nfrom tensordict import TensorDict\n"
no-buffers-device: [*buffers-on]
no-sync-factory:
  - 'weight_sync_schemes={"policy": NoWeightSyncScheme()},': ""
parallel-load-early: [{ParallelEnv: SerialEnv}]
parallel-no-buffers-device: [*buffers-on]
parallel-no-buffers-zeros: [*buffers-on]
partial-reset-cuts: [{"reset([True, False])": "reset()"}]
pause-ask-kills:
  - "        collector.get_distant_attr(\"frames_per_batch\")\n": ""
    "collector.start()": "collector.get_distant_attr(\"frames_per_batch\")\n    collector.start()"
  - "        collector.get_distant_attr(\"frames_per_batch\")\n": ""
    "time.sleep(0.5)\n    wait_for": "time.sleep(0.5)\n    collector.get_distant_attr(\"frames_per_batch\")\n    wait_for"
pool-batch-size:
  - "[make_batch_of_one] * 2": "[PendulumEnv] * 2"
pool-closes-twice: [{"env.close(raise_if_closed=False)": ""}]
pool-dead-worker: [*threads]
pool-resends-cuda:
  - *threads
  - 'AsyncEnvPool([make_env] * 2, backend="multiprocessing")': "ParallelEnv(2, make_env)"
    "import AsyncEnvPool": "import ParallelEnv"
pool-resets-all:
  - "batch = env.step(policy(data))\n        data = env.maybe_reset(step_mdp(batch))": "batch, data = env.step_and_maybe_reset(policy(data))"
pool-specs-differ: [{"has_own_example = True": "has_own_example = False"}]
postproc-function:
  - ", postproc=add_one": ""
    "for _ in collector:\n        pass": "for batch in collector:\n        add_one(batch)"
preempt-dead-worker: [*no-preemption]
preempt-manager: [*no-preemption]
preempt-no-buffers: [*buffers-on]
preempt-split: [*no-preemption, {"split_trajs=True,": ""}]
random-frames-device: [{'policy_device="cpu"': 'policy_device="cuda:0"'}]
random-frames-go-on: [*own-loop]
random-frames-trajectory: [*buffers-on]
recurrent-two-devices: [{'policy_device="cuda:0"': 'device="cuda:0"'}]
reset-reuses-ids: [*each-batch-apart]
restart-holds-gpu:
  - "other.shutdown()": "other.shutdown()\n        del other\n        import gc\n        gc.collect()"
restart-keeps-weights:
  - "other = make_collector(0, policy)": other = collector
    "        other.shutdown()\n": ""
resume-old-weights:
  - "policy = make_policy()\n    collector = make_collector(50": "policy = make_policy(2)\n    collector = make_collector(50"
resume-reuses-ids: [*each-batch-apart]
row-of-other-ids: [{"[0, 10]": "[0]"}]
rows-by-arrival: []
same-td-stream: [{", return_same_td=True": ""}]
same-td-wrong-card: [{", return_same_td=True": ""}]
seed-dead-worker: []
send-each-hangs:
  - 'policy_device="cuda:0",': ""
    "init=version": 'init=version, device="cuda:0"'
    'device="cpu"': 'device="cuda:0"'
serial-no-buffers-device: [*buffers-on]
serial-reads-early: [*buffers-on]
serial-text-device: [{', env_device="cuda:0"': ""}]
spec-policy-device:
  - ", spec=Unbounded(())": ""
  - 'policy_device="cuda:0"': 'device="cuda:0"'
    'device="cpu"': 'device="cuda:0"'
split-after-reset: [{", split_trajs=True": ""}, {"collector.reset()": ""}]
split-shares-ids: [{", split_trajs=True": ""}]
stale-action: [{'policy_device="cuda:0"': 'policy_device="cuda:0", env_device="cpu"'}]
start-random-frames: [{"init_random_frames=12,": ""}]
state-resend:
  - 'policy_device="cuda:0"': 'policy_device="cpu"'
  - MultiSyncCollector: Collector
    "[make_env] * 2": "make_env()"
stats-before-start: [{"collector.stats()": "collector.next()"}]
sync-dead-worker: []
text-each-iter: []
text-of-first-batch: [{"total_frames=48": "total_frames=48, use_buffers=False"}]
text-padding: []
text-partial-reset: [{ParallelEnv: SerialEnv}]
text-preempt: [*no-preemption]
text-shared-string:
  - 'storing_device="cpu",': ""
    'env_device="cpu",': ""
    'policy_device=["cpu", "cuda:0"],': ""
text-specs-differ: [{"example_data=example": 'example_data=""'}]
transform-keeps-fake: [*own-loop]
transform-unshared: [*own-loop]
truncated-erases-done:
  - "frames += frames_in": "batch['next', 'done'] |= batch['next', 'terminated']\n        frames += frames_in"
truncated-locked:
  - "set_truncated=True,": ""
    "for _ in collector:\n        pass": "for batch in collector:\n        batch['next', 'truncated'][..., -1, :] = True\n        batch['next', 'done'][..., -1, :] = True"
truncated-not-done:
  - "    wrong_done_flags(delivered)": "    for batch in delivered:\n        batch['next', 'done'] = batch['next', 'terminated'] | batch['next', 'truncated']\n    wrong_done_flags(delivered)"
two-cards-event: [{'policy_device="cuda:1"': 'policy_device="cuda:1", storing_device="cpu"'}]
update-dead-worker:
  - "frames_per_batch=12": "frames_per_batch=12, weight_sync_schemes={'policy': SharedMemWeightSyncScheme(atomic=True)}"
    "import torch\n": "import torch\nfrom torchrl.weight_update import SharedMemWeightSyncScheme\n"
update-takes-context: [*hide-the-gpu]
version-is-float: [{"total_frames=48,": "total_frames=48, use_buffers=False,"}]
version-not-tracked:
  - MultiSyncCollector: Collector
    "[make_env] * 2": "make_env()"
    "track_policy_version=True": "track_policy_version=True, use_buffers=False"
wrong-card-copy:
  - {<<: *one-card, "[[1]]": "[[0]]"}
wrong-card-rollout:
  - {<<: *one-card, "[[1]]": "[[0]]"}
wrong-card-stream:
  - {<<: *one-card, "[[1]]": "[[0]]"}
wrong-card-sync:
  - {<<: *one-card, "[[1]]": "[[0]]"}
wrong-card-workers:
  - {<<: *one-card, "[[1], [1]]": "[[0], [0]]"}
