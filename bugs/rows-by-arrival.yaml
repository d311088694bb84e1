title: A sync collector's rows are in the order of arrival, not of the workers
outcome: wrong-data
cases:
  - case: collector=sync
    symptom: rows_out_of_order
    fails: 5/5
    style: full
cause: "0.9.2 line 2979 stacks a dict that is filled on arrival"
way_round: Do not tell workers apart by row
since: 0.4.0
fixed_in: 0.11.0
upstream:
  - https://github.com/pytorch/rl/issues/3243
