# The same sweep as sweep.mjs, with no driver program: baton run examples/sweep/job.yaml
jobs:
  - name: train
    script: train.py
    sweep:
      lr: [1e-3, 1e-2, 0.3, 1.1]
  - name: evaluate
    script: evaluate.py
    after: train
