import { minOf, sum, unique } from '../../base/lists.ts';
import { listed } from '../../base/words.ts';
import { gresCounts } from '../../placement/gres.ts';
import type { GresCounts } from '../../placement/shape.ts';
import type { Grant, Question } from './grant.ts';

/** What a line may get of the job's counted resources that are no GPUs, such as `--gres=nvme:100`, best first. */
export function gresGrants(question: Question, gpus: Grant): Grant[] {
  const { srunOptions, nodeSet, layout, jobTasks, asksWholeNodes } = question;
  const stated = srunOptions.get('gres');
  if (stated !== undefined) return [{ shape: { gresPerNode: gresCounts(stated.split(','), nodeSet) } }];
  const names = unique(nodeSet.nodes.flatMap(({ gres = {} }) => Object.keys(gres)));
  // A step that names its GPUs inherits no other generic resource.
  const inherits = nodeSet.gpus === 0 || gpus.isPart || gpus.shape.allGpus;
  if (names.length === 0 || !inherits) return [{ shape: {} }];

  const onNode = (name: string) => minOf(layout.nodes, ({ gres }) => gres?.[name] ?? 0);
  const each = (name: string) => Math.floor(sum(nodeSet.nodes, ({ gres }) => gres?.[name] ?? 0) / jobTasks);
  const whole = { shape: { gresPerNode: countsOf(names, onNode) } };
  const divided = names.filter((name) => each(name) > 0);
  if (asksWholeNodes || gpus.shape.allGpus || divided.length === 0) return [whole];
  const undivided = names.filter((name) => !divided.includes(name));
  const smaller = divided.filter((name) => each(name) * layout.fewestOnANode < onNode(name));
  const amounts = (amount: typeof each) => listed(smaller.map((name) => `${amount(name)} ${name}`));
  const all = [
    ...(nodeSet.gpus > 0 ? [`gpu:${minOf(layout.nodes, (node) => node.gpus.length)}`] : []),
    ...names.map((name) => `${name}:${onNode(name)}`),
  ];
  const less = {
    gets: `${amounts(each)} a rank`,
    instead: `the job's ${amounts(onNode)} on a node`,
    flag: `--gres=${all.join(',')}`,
  };
  const shape = { gresPerRank: countsOf(divided, each), gresPerNode: countsOf(undivided, onNode) };
  return [{ shape, isPart: true, less: smaller.length > 0 ? less : undefined }, whole];
}

function countsOf(names: string[], amount: (name: string) => number): GresCounts | undefined {
  const entries = names.map((name) => [name, amount(name)] as const).filter(([, count]) => count > 0);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
