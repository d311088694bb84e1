# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""A TorchRL collector with use_buffers=False, env_device=cuda:0, policy_device=cpu. Exits 1 if something is wrong."""
import os, traceback, torch
from types import SimpleNamespace
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.envs import EnvBase, ExplorationType, exploration_type
from torchrl.data import Bounded, Composite, Unbounded
from torchrl.collectors import SyncDataCollector as Collector

class Env(EnvBase):
    """Observes its name, steps, episode, step in that, action, seed, and the action's device."""
    def __init__(self, name):
        super().__init__(device='cpu')
        self.observation_spec, self.reward_spec = (Composite(state=Unbounded(7)), Unbounded(1))
        self.action_spec = Bounded(-2, -1, (3,))
        self.me, self.clock, self.episode, self.age, self.seed = (name, 0, 0, 0, 0)
    def show(self, action, **more):
        state = [self.me, self.clock, self.episode, self.age, action[0].item(), self.seed]
        return TensorDict({'state': torch.tensor([*state, action.is_cuda]), **more}, [], self.device)
    def _reset(self, tensordict, **_):
        self.episode, self.age = (self.episode + 1, 0)
        return self.show(torch.zeros(1))
    def _step(self, tensordict):
        self.clock, self.age = (self.clock + 1, self.age + 1)
        done = torch.tensor([self.age >= 3 + (self.me + self.episode) % 4])
        return self.show(tensordict['action'], reward=torch.ones(1), done=done, terminated=done.clone())
    def _set_seed(self, seed):
        self.seed = seed % 1048576

class Policy(torch.nn.Module):
    """Its action is its version, whether it is on the GPU, and whether it explores."""
    def __init__(self):
        super().__init__()
        self.version = torch.nn.Parameter(torch.ones(1))
    def forward(self, state):
        told = [self.version.item(), state.is_cuda, exploration_type() == ExplorationType.RANDOM]
        return state[..., :3] * 0 + state.new_tensor(told)

def make_collector(policy, **more):
    return Collector(Env(0), policy, frames_per_batch=12, total_frames=48, use_buffers=False, env_device='cuda:0', policy_device='cpu', **more)

def collect(run):
    policy = TensorDictModule(Policy(), ['state'], ['action'])
    collector = make_collector(policy)
    for number, batch in enumerate(collector):
        pass
    collector.shutdown()

def finish(problems):
    print('\n'.join(problems) or 'nothing is wrong', flush=True)
    os._exit(bool(problems))

def main():
    run = SimpleNamespace()
    try:
        collect(run)
    except Exception as error:
        traceback.print_exc()
        finish([f'raised: {error!r}'])
    finish([])

if __name__ == '__main__':
    main()
