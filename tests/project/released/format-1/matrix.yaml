axes: {torch: 9.1, torchrl: 9.1.0}
drivers: [550, simulated]
scenarios:
  passes: {script: job.py, trials: 2, requires: toy}
  fails: {script: job.py, trials: 1, args: now, env: {WORD: b}}
