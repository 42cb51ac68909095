import { Refusal } from '../base/errors.ts';
import { statOf } from '../base/processes.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { RUN_OPTIONS } from '../request/options.ts';
import { type RawOption, settle } from '../request/raw-options.ts';
import { loadSettings } from '../request/settings.ts';
import { handOver, hasSpoiltBytes } from '../run/line-hand-over.ts';
import { placeLine } from '../run/srun-step.ts';
import { enclosingStepIn, jobIdIn } from '../slurm/job.ts';
import { parseLine } from '../standin/line.ts';
import { plainSrun } from '../standin/real-srun.ts';
import { hideShim } from '../standin/shim-path.ts';
import { SrunOptions } from '../standin/srun-options.ts';
import { whyUnplaceable } from '../standin/unplaceable.ts';

/** The settings that leave the work as it is. */
const SETTINGS = ['stall', 'on-stall', 'max-wait', 'grace', 'witness', 'run-dir', 'quiet'];

/** Places the line if it can, and otherwise hands it to the real srun. */
export async function srunCommand(words: string[]): Promise<number> {
  const srun = plainSrun(process.env);
  hideShim(process.env);
  const { env } = srun;
  if (!jobIdIn(env) && !words.some((word) => word.startsWith('--jobid'))) return handOver(srun, words);
  const settings = await readSettings(env);
  let srunOptions: SrunOptions | undefined;
  try {
    srunOptions = new SrunOptions(parseLine(words), env);
    const reason = hasSpoiltBytes(srun, words)
      ? 'it has bytes that are not UTF-8'
      : whyUnplaceable(srunOptions, statOf(process.ppid)?.command ?? '');
    if (reason) throw new Refusal(reason);
    return await placeLine(srunOptions, srun, settings);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const jobId = srunOptions?.onLine('jobid') ?? jobIdIn(env) ?? '';
    const enclosing = enclosingStepIn(env);
    return handOver(srun, words, {
      jobId,
      name: srunOptions?.name || 'srun',
      reason: error.message,
      enclosing: enclosing && `${jobId}.${enclosing}`,
      maxWait: settle(RUN_OPTIONS, settings)['max-wait'],
    });
  }
}

/** A valid line is never refused, not even for a fault in costep's settings. */
async function readSettings(env: Environment): Promise<RawOption[]> {
  try {
    return (await loadSettings(env)).filter(({ name }) => SETTINGS.includes(name));
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    say(`${error.message}\nThis line runs without costep's settings.`);
    return [];
  }
}
