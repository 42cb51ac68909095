import { duration, printable } from '../base/words.ts';
import type { Cause, StopCause } from '../engine/causes.ts';
import type { Ended } from '../engine/events.ts';
import { describeGpuShortage } from './resources.ts';
import { describeWait } from './waits.ts';

export const ULIMITS = {
  files: 'open files (ulimit -n)',
  processes: 'processes (ulimit -u)',
};

/** Why a step ended, in words. Nothing where its state says it all. */
export function describeEnd({ step, outcome, wait }: Pick<Ended, 'step' | 'outcome' | 'wait'>) {
  if (['completed', 'served', 'run-stopped'].includes(outcome.cause.kind)) return undefined;
  return describeCause(outcome.cause) + (wait ? `: it waited ${describeWait(step, wait)}` : '');
}

export function describeCause(cause: Cause): string {
  switch (cause.kind) {
    case 'completed':
      return 'it ran to its end';
    case 'exited':
      return cause.gpuShortage ? describeGpuShortage(cause.gpuShortage) : describeExit(cause);
    case 'not-executed':
      return `it could not be started: ${cause.reason}`;
    case 'scancel':
      return `Slurm cancelled it${cause.why ? `: ${cause.why}` : ''}`;
    case 'output-lost':
    case 'cannot-write':
      return `cannot write ${cause.path}: ${cause.reason}`;
    case 'missing-output':
      return `it exited with code 0, but did not write ${printable(cause.path)} (--writes)`;
    case 'cannot-prepare':
      return `cannot prepare ${printable(cause.path)}: ${cause.reason}`;
    case 'refused':
    case 'job-ending':
    case 'interconnect-full':
      return `Slurm refused it: ${cause.reason}`;
    case 'unreachable':
      return cause.reason || 'its node failed';
    case 'node-failure':
    case 'interrupted':
    case 'port-taken':
      return cause.reason;
    case 'ulimit':
      return `it could not be started within the limit on ${ULIMITS[cause.resource]}`;
    case 'time-limit':
      return `it reached its time limit of ${duration(cause.seconds)}`;
    case 'launch-timeout':
      return `no rank had started ${duration(cause.seconds)} after its launch`;
    case 'stalled':
      return `no output${cause.byOutput ? '' : ' and no CPU progress'} for ${duration(cause.idleSeconds)}`;
    case 'cancelled':
      return 'it was cancelled';
    case 'run-stopped':
      return 'the run was stopped';
    case 'served':
      return 'it was stopped after its last client';
    case 'not-ready':
      return `it was not ready after ${duration(cause.seconds)}: ${cause.reason}`;
    case 'service-exited':
      return 'it exited with code 0 while it was needed. A service must stay in the foreground until costep stops it';
    case 'service-lost':
      return `its service ${cause.service} has ended`;
    case 'saved-work':
      return cause.code === 0
        ? 'it exited with code 0 soon after a signal, so it may only have saved its work'
        : `it saved its work and exited with code ${cause.code}`;
    case 'dependency':
      return `it comes after ${cause.step}, which did not succeed`;
    case 'gave-up':
      return `gave up after ${duration(cause.seconds)}`;
    case 'needs-time':
      return `it needs ${duration(cause.seconds)} (--needs-time), and the job has less left`;
    case 'elsewhere':
      return cause.detail ?? 'it ran in another job';
    case 'too-few-nodes':
      return 'it does not fit on the nodes that are left';
  }
}

export function describeStop(cause: StopCause): string {
  switch (cause.kind) {
    case 'signal':
      return cause.isForTimeLimit ? "the job's time limit is near" : `got ${cause.signal}`;
    case 'fail-fast':
      return `${cause.step} failed under --fail-fast`;
    case 'closed-pipe':
      return 'the output pipe was closed';
    case 'output-lost':
      return `cannot write ${cause.path}: ${cause.reason}`;
    case 'preempted':
      return 'the job is being pre-empted';
    case 'job-ended':
      return cause.state
        ? `the job has ended (${cause.state})`
        : 'the job is ending, and Slurm starts no more steps in it';
    case 'taken-over':
      return 'other jobs took this one for dead, and have taken over its steps';
  }
}

function describeExit({ rank, host, code, signal }: Extract<Cause, { kind: 'exited' }>): string {
  const where = host ? ` on ${host}` : '';
  return `${rank === undefined ? 'it' : `rank ${rank}${where}`} exited with code ${code}${signal ? ` (${signal})` : ''}`;
}
