# yaml-language-server: $schema=../schema/steps.schema.json
defaults:
  gpus-per-task: 1
  output: logs/%x.out
  retries: 1

steps:
  - name: mesh
    command: [./solver, mesh]

  - name: sim-{event}
    each: { event: [C2007, C2011, C2015] }
    after: [mesh]
    ntasks: 6
    estimate: 2s
    command: [./solver, "{event}"]

  - name: summary
    after: [sim-C2007, sim-C2011, sim-C2015]
    gres: none
    command: cat logs/sim-*.out | wc -l
