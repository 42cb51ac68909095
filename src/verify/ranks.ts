import { expandHosts, foldHosts } from '../base/hostlist.ts';
import { present, unique } from '../base/lists.ts';
import { count } from '../base/words.ts';
import { MPIRUN_LINE } from '../launchers/mpirun/own-call.ts';
import { breach, type Finding, type FindingCode } from './findings.ts';
import { isSameHost } from './rows.ts';
import type { Started } from './spans.ts';

/** Compares one step's ranks with its plan: by what they reported, or failing that by sacct. */
export function rankFindings(span: Started): Finding[] {
  const found = (code: FindingCode, message?: string) => message && breach(code, [span.name], message);
  return present([
    found('wrong-rank-count', wrongCount(span)),
    found('wrong-host', wrongHost(span)),
    found('no-gpu', missingGpu(span)),
  ]);
}

function wrongCount({ name, attempt: { ranks, launcher }, row, ranks: planned }: Started) {
  // A rank that did not report may still have run: a shared file system can be slow to show its report.
  // A line of a list may call mpirun several times, with any count. Under mpirun, sacct counts daemons.
  const accounted = launcher === 'srun' ? row?.ranks : undefined;
  const started = ranks.length > planned && launcher !== MPIRUN_LINE ? ranks.length : (accounted ?? planned);
  if (started === planned) return undefined;
  return `${name} ran ${count(started, 'rank')}, and the plan has ${planned}. Look for a wrapper or an option that changes -n.`;
}

function wrongHost({ name, attempt, row, ranks: planned }: Started) {
  const { ranks, launcher, ownMapping } = attempt;
  const hosts = expandHosts(attempt.hosts);
  if (ranks.length === 0 && launcher === 'srun' && row?.hosts) {
    const nodes = (list: string[]) => foldHosts(unique(list).sort());
    if (nodes(expandHosts(row.hosts)) === nodes(hosts)) return undefined;
    return `${name} ran on ${row.hosts} instead of ${nodes(hosts)}. Something overrode the hostfile.`;
  }
  const allowedFor = (rank: number) => (ownMapping || launcher === MPIRUN_LINE ? hosts : [hosts[rank] ?? '']);
  const [stray, ...more] = ranks.filter(
    ({ rank, host }) => rank < planned && !allowedFor(rank).some((one) => isSameHost(host, one)),
  );
  if (!stray) return undefined;
  const others = more.length > 0 ? `, and ${count(more.length, 'more rank')} strayed` : '';
  return `rank ${stray.rank} of ${name} ran on ${stray.host} instead of ${hosts[stray.rank]}${others}. Something overrode the hostfile.`;
}

function missingGpu({ name, attempt: { ranks, gpusPerRank } }: Started) {
  const short = ranks.find(({ gpus }) => gpus && gpus.length < gpusPerRank);
  if (!short?.gpus) return undefined;
  return `rank ${short.rank} of ${name} saw ${count(short.gpus.length, 'GPU')} on ${short.host}, and the plan gives it ${gpusPerRank}. Look for a prolog or an option that sets CUDA_VISIBLE_DEVICES.`;
}

/** Whether sacct or the witnesses vouch for the step's ranks. Those of a failed step may be killed before they report. */
export function hasRankEvidence({ attempt, row, ranks: planned }: Started): boolean {
  const reported = attempt.ranks.length;
  if (reported === 0 || (row && attempt.launcher === 'srun')) return row !== undefined;
  return reported >= planned || attempt.launcher === MPIRUN_LINE || attempt.outcome?.state !== 'succeeded';
}
