# yaml-language-server: $schema=matrix.schema.json
# docs/matrix.md describes every key. `rlmatrix plan` shows what this comes to.
axes:
  torch: [2.3.1, 2.4.1, 2.5.1, 2.6.0, 2.7.1]
  cuda: [cu121, cu124, cu126, cu128]
  torchrl: [matching]
  python: [3.10, 3.11]

include:
  # https://github.com/pytorch/rl/issues/2235: it failed on 3.11 (WSL2) and not on 3.10 (Ubuntu).
  - {torch: 2.3.0, cuda: cu121, torchrl: 0.4.0, python: 3.10}
  - {torch: 2.3.0, cuda: cu121, torchrl: 0.4.0, python: 3.11}
  # https://github.com/pytorch/rl/issues/2346
  - {torch: 2.3.1, cuda: cu121, torchrl: 0.4.0, python: 3.11}
  # https://github.com/pytorch/rl/issues/4142. torchrl 0.13.3 asks for torch 2.7, hence `force`.
  - {torch: 2.5.1, cuda: cu121, torchrl: 0.13.3, python: 3.11, force: true}
  - {torch: 2.7.1, cuda: cu128, torchrl: 0.13.3, python: 3.11}
  # The nearest to those two that PyPI alone can build.
  - {torch: 2.5.1, cuda: pypi, torchrl: 0.13.3, python: 3.11, force: true}
  - {torch: 2.7.1, cuda: pypi, torchrl: 0.13.3, python: 3.11}
  # A release with pytorch/rl#4146, which may have cured that, on the same torch.
  - {torch: 2.7.1, cuda: pypi, torchrl: 0.14.1, python: 3.11, force: true}
  # The minor releases that match none of the torch versions above.
  - {torch: 2.7.1, cuda: pypi, torchrl: 0.8.1, python: 3.11}
  - {torch: 2.7.1, cuda: pypi, torchrl: 0.11.1, python: 3.11}
  - {torch: 2.7.1, cuda: pypi, torchrl: 0.12.0, python: 3.11}
  # A cu128 stack that PyPI alone can build.
  - {torch: 2.8.0, cuda: cu128, torchrl: matching, python: 3.11}
  # The newest torchrl on the newest torch.
  - {torch: 2.16.0, cuda: pypi, torchrl: 0.15.0, python: 3.11}

drivers:
  - {driver: 535.309.01}
  - {driver: simulated}
  - {driver: simulated, name: no-ipc, ipc: refused}
  - {driver: simulated, name: wsl2, platform: wsl2, ipc: zeros}

# A first look at each stack: the known bugs, a short search, and each of the table's columns.
scenarios:
  native-ppo: {trials: 1}
  cpu-fanout: {trials: 1}
  child-cuda: {trials: 1}
  stress: {trials: 20}

profiles:
  # One stack, since building a torch takes most of the time.
  quick:
    only: [{driver: [real, simulated], torch: 2.7.1, cuda: pypi, torchrl: 0.13.3, python: 3.11}]
    scenarios: [stress]
    trials: 1
  # These three make results/. `real` is every row that is not simulated.
  main:
    only:
      - {driver: [real, simulated]}
      - {driver: [no-ipc, wsl2], scenario: [child-cuda, child-cuda-policy]}
    scenarios: [native-ppo, cpu-fanout, child-cuda, child-cuda-policy, worker-death, stress]
    trials: 3
  variants:
    only: [{driver: [real, simulated]}]
    scenarios: [native-ppo-1-worker, native-ppo-4-workers, cpu-fanout-hidden, child-cuda-fork]
    trials: 1
  # The long search, on one stack of each torchrl release.
  stress:
    only:
      - {driver: [real, simulated], cuda: pypi, python: 3.11, torch: [2.3.1, 2.4.1, 2.6.0, 2.7.1, 2.8.0, 2.16.0]}
      - {driver: [real, simulated], cuda: pypi, python: 3.11, torchrl: 0.6.0}
    scenarios: [stress]
    trials: 300
  # The hunt for rl#4142, which needs a real GPU. `--budget` gives it another time.
  soak:
    only:
      - {torch: [2.5.1, 2.7.1], torchrl: 0.13.3}
      - {torchrl: 0.14.1, scenario: native-ppo-soak}
    scenarios: [native-ppo-soak, native-ppo-soak-no-sync]
    trials: 10000
    budget: 2h

locks: images/locks
