import { readIfThere } from '../base/files.ts';
import { answerText, askSlurm } from './client.ts';
import type { RunningStep } from './scontrol.ts';

/**
 * The IDs of those of `steps` that were started with `--overlap`. scontrol does not say, so this goes by the
 * srun's own command line where that runs on this node, and by sacct's copy of it otherwise.
 */
export async function readOverlapping(
  steps: readonly RunningStep[],
  here: { host: string; hasAccounting: boolean },
): Promise<Set<string>> {
  const isHere = ({ srun }: RunningStep) => srun?.host.replace(/\..*/, '') === here.host;
  const own = steps
    .filter((step) => isHere(step) && isOverlappingProcess(step.srun?.pid))
    .map(({ id }) => id);
  const remote = steps.filter((step) => !isHere(step)).map(({ id }) => id);
  if (remote.length === 0 || !here.hasAccounting) return new Set(own);
  const args = ['-nP', '-j', remote.join(','), '--format=JobID,SubmitLine'];
  const rows = answerText(await askSlurm('sacct', args, { timeoutMs: 5000 })).split('\n');
  const recorded = rows.flatMap((row) => {
    const [id = '', line = ''] = row.split(/\|(.*)/);
    return hasOverlapFlag(line.split(' ')) ? [id] : [];
  });
  return new Set([...own, ...recorded]);
}

function isOverlappingProcess(pid?: number): boolean {
  const [words = [], variables = []] = ['cmdline', 'environ'].map((name) =>
    (readIfThere(`/proc/${pid}/${name}`) ?? '').split('\0'),
  );
  return hasOverlapFlag(words) || variables.some((entry) => entry.startsWith('SLURM_OVERLAP='));
}

/** The options end at the first word that neither is one nor follows one that could take it as its value. */
export function hasOverlapFlag([, ...words]: string[]): boolean {
  const end = words.findIndex(
    (word, i) => !word.startsWith('-') && !/^(-\w|--[\w-]+)$/.test(words[i - 1] ?? ''),
  );
  return words.slice(0, end < 0 ? undefined : end).some((word) => /^--overl(ap?)?(=force)?$/.test(word));
}
