import { arch, platform, release } from 'node:os';
import { VERSION } from '../base/version.ts';
import { count } from '../base/words.ts';
import { type Screen, wrapped } from '../report/layout.ts';
import { describeAllocation, describeNodes } from '../report/resources.ts';
import type { Examination } from './examine.ts';

export function doctorLines(examination: Examination, screen: Screen): string[] {
  const { allocation, nodeKinds, settings, inherited, checks, canOverlap } = examination;
  const { paint } = screen;
  const { header, assumptions } = allocation;
  const section = (title: string, lines: string[]) =>
    lines.length > 0 ? ['', paint.bold(title), ...lines.map((line) => `  ${line}`)] : [];
  const pairs = (values: Record<string, string>) =>
    Object.entries(values).map(([name, value]) => `${name}=${value}`);
  const colours = { ok: paint.green, warning: paint.yellow, problem: paint.red };
  const told = checks.flatMap(({ code, status, message, cure }) =>
    [`${code}: ${message}`, ...(cure ? [`Cure: ${cure}`] : [])]
      .flatMap((text) => text.split('\n').flatMap((line) => wrapped(line, screen, 11)))
      .map((line, index) => `${colours[status]((index ? '' : status).padEnd(9))}${line}`),
  );
  return [
    `costep ${VERSION}, Node.js ${process.versions.node}, ${allocation.kind === 'slurm' ? `Slurm ${allocation.release.version}` : 'no Slurm job'}`,
    ...section(`Resources of ${describeAllocation(allocation)}`, [
      ...describeNodes(allocation.nodes).slice(0, 20),
      ...(header
        ? [`the header asks for ${count(header.tasks, 'task')} with ${count(header.cpusPerTask, 'CPU')} each`]
        : []),
      ...assumptions,
    ]),
    ...section(
      'Nodes',
      nodeKinds.map(({ hosts, bash, gpuVendor }) => `${hosts}: bash ${bash}, ${gpuVendor ?? 'no'} GPUs`),
    ),
    ...section('Site settings', pairs(settings)),
    ...section('Inherited variables that shape a step', pairs(inherited)),
    ...section('Checks', told),
    '',
    canOverlap ? paint.green('Steps can overlap here.') : paint.red('Steps cannot overlap here.'),
  ];
}

export function doctorJson({ allocation, ...found }: Examination): object {
  const slurm = allocation.kind === 'slurm' ? allocation.release.version : null;
  return {
    version: 1,
    costep: VERSION,
    nodeJs: process.versions.node,
    platform: `${platform()} ${release()} ${arch()}`,
    slurm,
    job: allocation.job?.id ?? null,
    nodes: describeNodes(allocation.nodes),
    header: allocation.header ?? null,
    assumptions: allocation.assumptions,
    ...found,
  };
}
