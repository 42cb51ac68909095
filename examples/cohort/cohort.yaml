# yaml-language-server: $schema=../../schema/steps.schema.json
vars:
  min_length: 30

defaults:
  output: logs/%x.out

steps:
  - name: trim-{sample}
    table: samples.csv
    mkdir: true
    chdir: work/{sample}
    reads: ../../reads/{sample}.fastq
    writes: trimmed.txt
    result: { kept: '^kept (\d+) of' }
    command: awk -v min={min_length} -f ../../trim.awk ../../reads/{sample}.fastq

  # This waits for its own sample's trim, not for all of them.
  - name: gc-{sample}
    table: samples.csv
    after: ["trim-{sample}"]
    mkdir: true
    chdir: work/{sample}
    writes: gc.txt
    result: { gc: '^GC content: (\S+)' }
    command: awk -f ../../gc.awk trimmed.txt

  # This runs even if some samples failed. $COSTEP_AFTER names a CSV that says which.
  - name: gather
    after-any: ["gc-*"]
    writes: cohort.csv
    result: { samples: '^gathered (\d+)' }
    command: awk -F, -f gather.awk "$COSTEP_AFTER"
