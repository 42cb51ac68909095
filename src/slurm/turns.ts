import { mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { errorCode } from '../base/errors.ts';
import { now } from '../base/timers.ts';
import type { Environment } from '../base/tool.ts';
import { SAVED_CLUSTER_VARIABLE } from './cluster.ts';

const TURN_SECONDS = 20;

/**
 * Whether this job should ask a question whose answer it acts on for its whole array. Under a rate limit one job in
 * each turn does, however many there are. Anywhere else, every job does.
 */
export function hasTurn(question: string, env: Environment): boolean {
  const saved = env[SAVED_CLUSTER_VARIABLE];
  if (!saved) return true;
  const [folder, turn] = [`${saved}.${question}`, Math.floor(now() / TURN_SECONDS)];
  try {
    mkdirSync(folder, { recursive: true });
    mkdirSync(join(folder, String(turn)));
    for (const name of readdirSync(folder))
      if (Number(name) < turn - 1) rmSync(join(folder, name), { recursive: true });
    return true;
  } catch (error) {
    return errorCode(error) !== 'EEXIST';
  }
}
