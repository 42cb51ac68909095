import { expandHosts, foldHosts } from '../base/hostlist.ts';
import { count } from '../base/words.ts';
import { MPIRUN_LINE } from '../launchers/mpirun/own-call.ts';
import type { Finding, FindingCode } from './findings.ts';
import { isSameHost } from './rows.ts';
import type { Started } from './spans.ts';

/** Compares one step's ranks with its plan: by what they reported, or failing that by sacct. */
export function rankFindings({ name, attempt, row, ranks: planned = 0 }: Started): Finding[] {
  const findings: Finding[] = [];
  const found = (code: FindingCode, message: string) =>
    findings.push({ code, message, steps: [name], breaksPlan: true });
  const hosts = expandHosts(attempt.hosts);
  const { ranks } = attempt;
  // Under mpirun, sacct counts daemons and not ranks.
  const accounted = attempt.launcher === 'srun' ? row : undefined;

  // A rank that did not report may still have run: a shared file system can be slow to show its report.
  // A line of a list may call mpirun several times, with any count.
  const isLine = attempt.launcher === MPIRUN_LINE;
  const started = ranks.length > planned && !isLine ? ranks.length : (accounted?.ranks ?? planned);
  if (started !== planned) {
    found(
      'wrong-rank-count',
      `${name} ran ${count(started, 'rank')}, and the plan has ${planned}. Look for a wrapper or an option that changes -n.`,
    );
  }

  const isInPlace = (rank: number, host: string) =>
    attempt.ownMapping || isLine
      ? hosts.some((one) => isSameHost(host, one))
      : isSameHost(host, hosts[rank] ?? '');
  const strays = ranks.filter(({ rank, host }) => rank < planned && !isInPlace(rank, host));
  const [stray] = strays;
  const nodes = (list: string[]) => foldHosts([...new Set(list)].sort());
  if (stray) {
    const others = strays.length > 1 ? `, and ${count(strays.length - 1, 'more rank')} strayed` : '';
    found(
      'wrong-host',
      `rank ${stray.rank} of ${name} ran on ${stray.host} instead of ${hosts[stray.rank]}${others}. Something overrode the hostfile.`,
    );
  } else if (ranks.length === 0 && accounted?.hosts && nodes(expandHosts(accounted.hosts)) !== nodes(hosts)) {
    found(
      'wrong-host',
      `${name} ran on ${accounted.hosts} instead of ${nodes(hosts)}. Something overrode the hostfile.`,
    );
  }

  const short = ranks.find(({ gpus }) => gpus && gpus.length < attempt.gpusPerRank);
  if (short) {
    const saw = count(short.gpus?.length ?? 0, 'GPU');
    found(
      'no-gpu',
      `rank ${short.rank} of ${name} saw ${saw} on ${short.host}, and the plan gives it ${attempt.gpusPerRank}. Look for a prolog or an option that sets CUDA_VISIBLE_DEVICES.`,
    );
  }
  return findings;
}

/** Whether sacct or the witnesses vouch for the step's ranks. Those of a failed step may be killed before they report. */
export function hasRankEvidence({ attempt, row, ranks: planned = 0 }: Started): boolean {
  const reported = attempt.ranks.length;
  if (reported === 0 || (row && attempt.launcher === 'srun')) return row !== undefined;
  return reported >= planned || attempt.launcher === MPIRUN_LINE || attempt.outcome?.state !== 'succeeded';
}
