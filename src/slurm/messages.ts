import { constants } from 'node:os';

export interface RankFailure {
  rank: string;
  host?: string;
  code: number;
  /** srun's words for the signal that ended it. */
  signal?: string;
}

/** What a line of srun's or slurmstepd's means. `routine` lines only retell what costep reports anyway. */
export type SrunMessage =
  | { type: 'refused'; reason: string; passing: boolean }
  | ({ type: 'rank-failed' } & RankFailure)
  | { type: 'cancelled'; step: string; why?: string }
  | { type: 'node-trouble'; reason: string }
  | { type: 'routine' }
  | { type: 'other' };

/** Refusals that say "not now" rather than "never". 24.11 gives the memory one to a step that only has to wait. */
const PASSING =
  /busy|ports|prolog|disabled|temporar|timed out|try again|Unable to contact|Memory required by task|Zero Bytes|connect failure|backoff|in standby/i;

/** The C library's words for signals. */
const SIGNALS: Record<string, keyof typeof constants.signals> = {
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

export function readSrunMessage(line: string): SrunMessage {
  const [, reason] =
    /^srun: error: Unable to (?:create step|confirm allocation) for job \d+: (.*)/.exec(line) ?? [];
  if (reason) return { type: 'refused', reason, passing: PASSING.test(reason) };
  const [, host, rank, how] =
    /^srun: error: (\S+): tasks? (\d+)[\d,-]*: (.*?)(?: \(core dumped\))?$/.exec(line) ?? [];
  const code = how === undefined ? undefined : codeOf(how);
  if (rank && code)
    return { type: 'rank-failed', rank, host, code, signal: how?.startsWith('Exited') ? undefined : how };
  const [, step, why] =
    /\*\*\* STEP \d+\.(\d+) ON \S+ CANCELLED AT \S+(?: DUE TO ([A-Z ]+?)[,(].*| DUE TO (.*))? \*\*\*/
      .exec(line)
      ?.filter(Boolean) ?? [];
  if (step) return { type: 'cancelled', step, why: why?.trim().toLowerCase() };
  const [, trouble] = /^srun: error: (Node failure on .*|Task launch for .* failed.*)/.exec(line) ?? [];
  if (trouble) return { type: 'node-trouble', reason: trouble };
  const isRoutine =
    /^srun: (.*Terminating (StepId|job step)|Force Terminated|Job step aborted|forcing job termination|Step created|Job \d+ step creation)/.test(
      line,
    );
  return { type: isRoutine ? 'routine' : 'other' };
}

function codeOf(how: string): number | undefined {
  const [, exit] = /^Exited with exit code (\d+)/.exec(how) ?? [];
  const [, realTime] = /^Real-time signal (\d+)/.exec(how) ?? [];
  const signal = SIGNALS[how];
  if (exit) return Number(exit);
  if (realTime) return 128 + FIRST_REAL_TIME_SIGNAL + Number(realTime);
  return signal ? 128 + constants.signals[signal] : how === 'Out Of Memory' ? OUT_OF_MEMORY : undefined;
}
