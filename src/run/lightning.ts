import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Allocation } from '../allocation/allocation.ts';
import { readIfThere } from '../base/files.ts';
import type { Step } from '../placement/step.ts';
import type { RunOptions } from '../request/options/table.ts';

const LARGEST_SCRIPT_BYTES = 2 ** 20;
/** The trials of a sweep run the same few scripts. */
const MOST_STEPS_READ = 20;

/**
 * In a job, Lightning's Trainer answers SIGUSR1 by saving hpc_ckpt_N.ckpt into its default_root_dir and running
 * `scontrol requeue`, and a later Trainer loads the newest such file that it finds there. No variable turns that off
 * without also hiding the step's ranks from it, so the user is told the two settings.
 */
export function lightningNote(steps: readonly Step[], { job }: Allocation, options: RunOptions): string[] {
  const trials = job ? steps.filter((step) => step.options.torch) : [];
  if (trials.length === 0 || (trials.length === 1 && !options.requeue)) return [];
  const source = trials.slice(0, MOST_STEPS_READ).flatMap(sourcesOf).join('\n');
  const usesLightning = /\b(pytorch_)?lightning\b/.test(source);
  const expectsSignal = options.requeue || options['stop-on'] === 'SIGUSR1';
  const hasOwnFolders =
    /default_root_dir/.test(source) || new Set(trials.map(folderOf)).size === trials.length;
  const settings = [
    ...(hasOwnFolders ? [] : ['default_root_dir=os.environ["COSTEP_STEP"]']),
    ...(/auto_requeue\W+false/i.test(source) ? [] : ['plugins=SLURMEnvironment(auto_requeue=False)']),
  ];
  if (!(usesLightning || expectsSignal) || settings.length === 0) return [];
  const mixing = hasOwnFolders ? '' : ", and trials in one folder then load each other's hpc_ckpt files";
  return [
    `on SIGUSR1 each Lightning trial requeues the whole job by itself${mixing}. ${usesLightning ? 'Give' : 'If these steps use Lightning, give'} its Trainer ${settings.join(' and ')}.`,
  ];
}

/** The command, and the Python files that it names as a path or as a module. */
function sourcesOf(step: Step): string[] {
  const words = step.command.flatMap((word) => word.split(/\s+/));
  const files = words.map((word, index) =>
    words[index - 1] === '-m' ? `${word.replaceAll('.', '/')}.py` : word,
  );
  const texts = files
    .filter((file) => file.endsWith('.py'))
    .map((file) => resolve(folderOf(step), file))
    .filter(isSmallFile)
    .map((path) => readIfThere(path) ?? '');
  return [...step.command, ...texts];
}

function folderOf({ options }: Step): string {
  return resolve(options.chdir ?? '.');
}

function isSmallFile(path: string): boolean {
  try {
    const stat = statSync(path);
    return stat.isFile() && stat.size <= LARGEST_SCRIPT_BYTES;
  } catch {
    return false;
  }
}
