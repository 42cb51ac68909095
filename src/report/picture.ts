import { coresOf, type Node } from '../allocation/allocation.ts';
import { addTo, present, range } from '../base/lists.ts';
import { number } from '../base/words.ts';
import type { Planned } from '../placement/plan.ts';
import type { Share } from '../placement/shape.ts';
import { columns, type Screen, stepColour } from './layout.ts';
import { hostList } from './resources.ts';

const LETTERS = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz';
const MOST_CELLS = 32;
const MOST_ROWS = 24;

export function letterOf(index: number): string {
  return LETTERS[index] ?? '#';
}

/** Which step has each core and GPU of each node: its letter, "." for none, and "*" for several. */
export function picture(nodes: readonly Node[], steps: Planned[], screen: Screen): string[] {
  const onHost = new Map<string, { letter: string; share: Share }[]>();
  for (const { step, placement } of steps) {
    if (placement.hold !== 'none')
      for (const share of placement.shares)
        addTo(onHost, share.host, { letter: letterOf(step.index), share });
  }
  const rows: { hosts: string[]; cores: string; gpus: string }[] = [];
  for (const node of nodes) {
    const holders = onHost.get(node.name) ?? [];
    const cells = <T>(ids: T[], held: (share: Share) => T[]) => {
      const marks = ids.map((id) => {
        const [first, second] = holders.filter(({ share }) => held(share).includes(id));
        return second ? '*' : (first?.letter ?? '.');
      });
      return compact(marks);
    };
    const gpuIds = node.gpus.map(({ id }) => id);
    const cores = cells(node.cpuIds ?? range(coresOf(node)), (share) => share.cores);
    const gpus = cells(gpuIds, (share) => share.gpus);
    const last = rows.at(-1);
    if (nodes.length > 8 && last?.cores === cores && last.gpus === gpus) last.hosts.push(node.name);
    else rows.push({ hosts: [node.name], cores, gpus });
  }
  const rest = rows.splice(MOST_ROWS).flatMap(({ hosts }) => hosts);
  const table = rows.map(({ hosts, cores, gpus }) => [hostList(hosts), cores, gpus]);
  const [heading = '', ...lines] = columns([['NODE', 'CORES', 'GPUS'], ...table]);
  const coloured = (letter: string) => stepColour(screen, LETTERS.indexOf(letter))(letter);
  return present([
    screen.paint.dim(heading),
    // The first word is the nodes' names.
    ...lines.map((line) => line.replace(/ .*/, (cells) => cells.replace(/[A-Za-z]/g, coloured))),
    rest.length > 0 && `... and ${number(rest.length)} more nodes`,
  ]);
}

/** Many cells are counted instead: "A:64 B:32 .:32". */
function compact(cells: string[]): string {
  const line = cells.join('');
  if (cells.length <= MOST_CELLS) return line;
  return line.replace(/(.)\1*/g, (run) => `${run[0]}:${run.length} `).trimEnd();
}
