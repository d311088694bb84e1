title: With preemption, a process outlives `shutdown()`
outcome: leak
cases:
  - case: collector=sync, preemptive_threshold=0.5
    symptom: surviving_processes
    fails: 5/5
    style: stock
    style_holds: [0.5.0, 0.12.0]
cause: "0.10.0 line 2172 starts a manager that nothing stops"
way_round: Leave out preemption
since: 0.4.0
fixed_in: 0.13.2
upstream:
  - https://github.com/pytorch/rl/issues/3843
