/** One thing that doctor tried or read. */
export interface Check {
  /** Its name in the report. */
  code: string;
  status: 'ok' | 'warning' | 'problem';
  message: string;
  cure?: string;
}

export function ok(code: string, message: string): Check {
  return { code, status: 'ok', message };
}

/** It stands only in the way of plain srun, or of the proof. */
export function warning(code: string, message: string, cure?: string): Check {
  return { code, status: 'warning', message, cure };
}

/** It stands in costep's way too. */
export function problem(code: string, message: string, cure: string): Check {
  return { code, status: 'problem', message, cure };
}
