import { signalCode } from '../base/signals.ts';

export interface RankFailure {
  rank: number;
  host?: string;
  code: number;
  /** srun's words for the signal that ended it. */
  signal?: string;
}

/** What a line of srun's or slurmstepd's means. `routine` lines only retell what costep reports anyway. */
export type SrunMessage =
  /** With 'job-ending' no step can start any more. With 'no-ports' the running sruns hold all of the site's SrunPortRange. */
  | { type: 'refused'; reason: string; isTransient: boolean; why?: 'job-ending' | 'no-ports' }
  | { type: 'interconnect-full'; reason: string }
  | ({ type: 'rank-failed' } & RankFailure)
  /** With no `why`, scancel did it, or before 25.05 `--kill-on-bad-exit`. */
  | { type: 'cancelled'; job: string; step: string; why?: string; isForFailedRank: boolean }
  /** The controller has ended the step. */
  | { type: 'aborted' }
  | { type: 'unreachable'; host: string; reason: string }
  | { type: 'node-failure'; host?: string; reason: string }
  /** slurmstepd kills the step for its memory use (OverMemoryKill). */
  | { type: 'over-memory' }
  | { type: 'routine' }
  | { type: 'other' };

/** srun starts its lines with its own file name, which a site's wrapper may have changed: "srun.real: ". */
const PROGRAM = '[\\w.+-]+';
const KNOWN_ERRORS = [
  'Unable to (?:create step|confirm allocation) for ',
  'Slurm job \\d+ has expired',
  '\\S+: tasks? \\d+[\\d,-]*: ',
  'Task launch for \\S+ failed',
  'Node failure on ',
  '\\w+: all ports in range ',
];
/**
 * The source of a pattern for the start of a message of srun's, in text with several lines. Under a name
 * without "srun", only the errors that costep acts on are recognised. An error may follow a rank's unfinished line.
 */
export const SRUN_MESSAGE_START = [
  '^[\\w.+-]{0,32}srun[\\w.+-]{0,32}: (?!error: )',
  '(?:^[\\w.+-]{0,31}[_.-])?srun[\\w.+-]{0,32}: error: ',
  `^${PROGRAM}: error: (?=${KNOWN_ERRORS.join('|')})`,
].join('|');
const ANY_NAME = new RegExp(`^${PROGRAM}: `);

/** Refusals that say "not now" rather than "never". 24.11 gives the memory one to a step that only has to wait. */
const TRANSIENT =
  /busy|ports|prolog|disabled|temporar|timed out|try again|Unable to contact|Memory required by task|Zero Bytes|connect failure|backoff|in standby/i;
/** A launch that failed for one of these never got through to slurmd. */
const NO_CONTACT = /connect|communication|timed out|Zero Bytes|forward|find an address/i;
const ROUTINE =
  /^srun: (.*Terminating (StepId|job step)|Force Terminated|forcing job termination|got SIGCONT|Step created|Job \d+ step creation|error: (Application launch failed|Timed out waiting for job step to complete))/;
const OVER_MEMORY =
  /error: +(Step(Id=| )\S+ exceeded (virtual )?memory limit|Exceeded job (virtual )?memory limit)/;
const JOB_ENDING = /already completing or completed|has expired/;
const NO_PORTS =
  /^srun: (error|fatal): (\w+: all ports in range|([Uu]nable to (initialize|create step)|Application launch failed).*: Address already in use$)/;
const PORT_IN_USE = 'Address already in use';

/** The C library's words for signals. */
const SIGNALS: Record<string, NodeJS.Signals> = {
  Hangup: 'SIGHUP',
  Interrupt: 'SIGINT',
  Quit: 'SIGQUIT',
  'Illegal instruction': 'SIGILL',
  'Trace/breakpoint trap': 'SIGTRAP',
  Aborted: 'SIGABRT',
  'Bus error': 'SIGBUS',
  'Floating point exception': 'SIGFPE',
  Killed: 'SIGKILL',
  'User defined signal 1': 'SIGUSR1',
  'Segmentation fault': 'SIGSEGV',
  'User defined signal 2': 'SIGUSR2',
  'Broken pipe': 'SIGPIPE',
  'Alarm clock': 'SIGALRM',
  Terminated: 'SIGTERM',
  'CPU time limit exceeded': 'SIGXCPU',
  'File size limit exceeded': 'SIGXFSZ',
  'Bad system call': 'SIGSYS',
};
const FIRST_REAL_TIME_SIGNAL = 34;
const OUT_OF_MEMORY = 253;

export function readSrunMessage(printed: string): SrunMessage {
  const line = printed.replace(ANY_NAME, 'srun: ');
  const message =
    readRefusal(line) ?? readRankFailure(line) ?? readCancellation(line) ?? readNodeTrouble(line);
  if (message) return message;
  if (OVER_MEMORY.test(line)) return { type: 'over-memory' };
  if (line.startsWith('srun: Job step aborted')) return { type: 'aborted' };
  return { type: ROUTINE.test(line) ? 'routine' : 'other' };
}

/** The code that a rank gave to MPI_Abort, by the words of Open MPI, MPICH or Intel MPI. */
export function mpiAbortCodeIn(lines: string[]): number | undefined {
  const [, code] =
    /(?:MPI_ABORT was invoked on rank.*?[Ee]rrorcode:? |called MPI_Abort\([^,]*, |^Abort\()(-?\d+)/ms.exec(
      lines.join('\n'),
    ) ?? [];
  return code === undefined ? undefined : Number(code) & 0xff;
}

function readRefusal(line: string): SrunMessage | undefined {
  const [, interconnect] = /^srun: error: .*(Error configuring interconnect)/.exec(line) ?? [];
  if (interconnect) return { type: 'interconnect-full', reason: interconnect };
  // srun needs further ports once its step has been created.
  if (NO_PORTS.test(line))
    return { type: 'refused', reason: PORT_IN_USE, isTransient: true, why: 'no-ports' };
  // From 25.11 the job is "JobId=1", perhaps with a SLUID after it.
  const [, reason] =
    /^srun: error: Unable to (?:create step|confirm allocation) for (?:job \d+|JobId=[^:]*): (.*)/.exec(
      line,
    ) ??
    /^srun: error: (Slurm job \d+ has expired)/.exec(line) ??
    [];
  if (!reason) return undefined;
  if (JOB_ENDING.test(reason)) return { type: 'refused', reason, isTransient: false, why: 'job-ending' };
  return { type: 'refused', reason, isTransient: TRANSIENT.test(reason) };
}

function readRankFailure(line: string): SrunMessage | undefined {
  const [, host, rank, how = ''] =
    /^srun: error: (\S+): tasks? (\d+)[\d,-]*: (.*?)(?: \(core dumped\))?$/.exec(line) ?? [];
  const code = codeOf(how);
  const signal = how.startsWith('Exited') ? undefined : how;
  return rank && code ? { type: 'rank-failed', rank: Number(rank), host, code, signal } : undefined;
}

function readCancellation(line: string): SrunMessage | undefined {
  const [, job, step, cause = ''] =
    /\*\*\* STEP (\d+)\.(\d+)\S* ON \S+ CANCELLED AT \S+(?: DUE TO ([^,(]*?)(?: ?[,(].*)?)? \*\*\*/i.exec(
      line,
    ) ?? [];
  if (!job || !step) return undefined;
  const isForFailedRank = cause === 'TASK FAILURE';
  const why = isForFailedRank || cause.startsWith('SIGNAL') ? undefined : cause.toLowerCase() || undefined;
  return { type: 'cancelled', job, step, why, isForFailedRank };
}

function readNodeTrouble(line: string): SrunMessage | undefined {
  const [, launch, target, why = ''] =
    /^srun: error: (Task launch for .* failed on node (\S+): (.*))/.exec(line) ?? [];
  if (launch && target && NO_CONTACT.test(why)) return { type: 'unreachable', host: target, reason: launch };
  const [, reason, host] =
    /^srun: error: (Node failure on (\S+).*|Task launch for .* failed.*)/.exec(line) ?? [];
  return reason ? { type: 'node-failure', host, reason } : undefined;
}

function codeOf(how: string): number | undefined {
  const [, exit] = /^Exited with exit code (\d+)/.exec(how) ?? [];
  const [, realTime] = /^Real-time signal (\d+)/.exec(how) ?? [];
  const signal = SIGNALS[how];
  if (exit) return Number(exit);
  if (realTime) return 128 + FIRST_REAL_TIME_SIGNAL + Number(realTime);
  if (signal) return signalCode(signal);
  return how === 'Out Of Memory' ? OUT_OF_MEMORY : undefined;
}
