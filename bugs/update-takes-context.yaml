title: A weight update takes a CUDA context, although everything is on the CPU
outcome: leak
cases:
  - case: collector=sync, policy_factory=each, calls=send_each
    symptom: stray_context
    fails: 5/5
    style: stock
    style_holds: [0.11.1, 0.14.1]
cause: >-
  0.13.3: `weight_update/_shared.py:255` calls `torch.cuda.synchronize()` whenever a GPU is
  present
way_round: Set `CUDA_VISIBLE_DEVICES=""`
cost: One context, in the main process
follows: >-
  torchrl: 0.14.1 has it on torch 2.7.1 with Python 3.11 and on 2.16.0 with 3.12, and 0.15.0 lacks
  it on 2.16.0
since: 0.11.1
fixed_in: 0.15.0
