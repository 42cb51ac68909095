import { readlinkSync } from 'node:fs';
import { shortHostName } from '../allocation/machine.ts';
import { processStateOf } from '../base/processes.ts';
import type { RunRecord } from './read.ts';

export type Liveness = 'alive' | 'gone' | 'unknown';
export type RunProcess = Pick<RunRecord, 'host' | 'process' | 'pidNamespace' | 'finishedAt'>;

/** Whether the costep of a run still runs. That is unknown for one on another node, or in another container. */
export function livenessOf({ host, process, pidNamespace, finishedAt }: RunProcess): Liveness {
  if (finishedAt !== undefined) return 'gone';
  if (host !== shortHostName() || (pidNamespace && pidNamespace !== ownPidNamespace())) return 'unknown';
  return processStateOf(process) === 'gone' ? 'gone' : 'alive';
}

export function ownPidNamespace(): string {
  return readlinkSync('/proc/self/ns/pid').replace(/\D/g, '');
}
