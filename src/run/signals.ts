import { basename } from 'node:path';
import { readIfThere } from '../base/files.ts';
import type { Attachment } from './live-run.ts';

const STOPPING: NodeJS.Signals[] = ['SIGINT', 'SIGTERM', 'SIGHUP'];
const PASSED_ON: NodeJS.Signals[] = ['SIGUSR1', 'SIGUSR2'];

/** Turns this process's signals into a stop, or passes them on. */
export const handleSignals: Attachment = ({ engine, request }) => {
  const { 'stop-on': stopOn } = request.options;
  const handle = (signal: NodeJS.Signals) => {
    if (signal === 'SIGHUP' && signal !== stopOn && isUnderNohup) return;
    if (signal === stopOn || STOPPING.includes(signal)) engine.stop({ kind: 'signal', signal });
    else engine.passOn(signal);
  };
  const signals = new Set([...STOPPING, ...PASSED_ON, ...(stopOn ? [stopOn] : [])]);
  for (const signal of signals) process.on(signal, handle);
  return () => {
    for (const signal of signals) process.off(signal, handle);
  };
};

/**
 * Node.js resets ignored signals as it starts, so nohup has to be known by its traces: the shell's `_`
 * names it, the parent ignores SIGHUP too, or it has made a terminal's input write-only.
 */
function hasNohupTraces(): boolean {
  const ignored = /^SigIgn:\s*\w*(\w)$/m.exec(readIfThere(`/proc/${process.ppid}/status`) ?? '')?.[1] ?? '0';
  const hasWriteOnlyInput = /^flags:\s*\d*1$/m.test(readIfThere('/proc/self/fdinfo/0') ?? '');
  return (
    basename(process.env._ ?? '') === 'nohup' || Number.parseInt(ignored, 16) % 2 === 1 || hasWriteOnlyInput
  );
}

const isUnderNohup = hasNohupTraces();
if (isUnderNohup) process.on('SIGHUP', () => {});
