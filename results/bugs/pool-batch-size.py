# <!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->
"""RuntimeError in step_and_maybe_reset > _validate_value_devicefree, with subject=env,
env=thread_pool, env_batch_size."""

from torchrl.envs import AsyncEnvPool, PendulumEnv, SerialEnv


def make_batch_of_one():
    return SerialEnv(1, PendulumEnv)


def make_batch():
    return AsyncEnvPool([make_batch_of_one] * 2, backend="threading")


if __name__ == "__main__":
    env = make_batch()
    data = env.reset()
    for _ in range(4):
        batch, data = env.step_and_maybe_reset(env.rand_action(data))
    env.close()
