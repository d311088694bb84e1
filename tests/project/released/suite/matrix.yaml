include: [{torch: 9.1.0, cuda: cu126, torchrl: 9.1.0, python: 3.11}]
scenarios: {suite: {pytest: suite.py, trials: 2}}
