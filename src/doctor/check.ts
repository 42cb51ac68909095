/** One thing that doctor tried or read. */
export interface Check {
  code:
    | 'overlap'
    | 'gpus'
    | 'accounting'
    | 'plain-srun'
    | 'plain-mpirun'
    | 'enclosing-step'
    | 'lopsided'
    | 'release'
    | 'bash'
    | 'switch'
    | 'gpu-variables';
  /** A `problem` stands in costep's way too. A `warning` stands only in that of plain srun, or of the proof. */
  status: 'ok' | 'warning' | 'problem';
  message: string;
  cure?: string;
}
