# yaml-language-server: $schema=../../schema/steps.schema.json
# A campaign of three stages that estimates pi. docs/tutorial.md runs it on a laptop, and then over several jobs.
defaults:
  output: logs/%x.out

steps:
  - name: throw-{seed}
    each: { seed: 1..24 }
    writes: darts-{seed}.txt
    command: ./throw {seed} > darts-{seed}.txt

  - name: score-{seed}
    each: { seed: 1..24 }
    after: ["throw-{seed}"]
    writes: pi-{seed}.txt
    result: { pi: '^pi is about (\S+)' }
    command: ./score < darts-{seed}.txt | tee pi-{seed}.txt

  - name: mean
    after: ["score-*"]
    result: { pi: '^the mean is (\S+)' }
    command: awk '{ sum += $4 } END { print "the mean is", sum / NR }' pi-*.txt
