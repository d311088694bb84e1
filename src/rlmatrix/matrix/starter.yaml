# `rlmatrix plan` shows what this comes to, and `rlmatrix run` runs it.
axes:
  torch: [2.3.1, 2.5.1, 2.7.1]
  cuda: [pypi]            # the variant that PyPI carries; or cu121, cu124, ...
  torchrl: [matching]     # the release built for each torch; or 0.4.0, 0.13.3, ...
  python: [3.11]
  # packages: {numpy: ["<2", 2.2.6]}    # any other package as an axis
include:
  - {torch: 2.7.1, cuda: pypi, torchrl: 0.13.3, python: 3.11}

drivers:                  # a real driver runs even without a row, and the output gives the row
  - {driver: simulated}
  - {driver: simulated, name: no-ipc, ipc: refused}

# Without `scenarios`, the built-in ones run. To add your own:
# scenarios:
#   cpu-fanout: {}
#   mine: {script: repro.py, files: [envs/], requires: [gymnasium], trials: 5, timeout: 120}

profiles:
  quick:
    only: [{driver: [real, simulated], torch: 2.7.1, torchrl: 0.13.3}]
    scenarios: [stress]
    trials: 1
