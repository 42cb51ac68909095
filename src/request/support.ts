import { groupBy, oncePerObject, remembered, unique } from '../base/lists.ts';
import { nearest } from '../base/suggest.ts';
import { ADDRESS, isSupport } from '../base/support.ts';
import { listed } from '../base/words.ts';
import { inDependencyOrder } from './dependencies.ts';
import { joinLinks, placeOfName, type Unlinked } from './linking.ts';
import type { Problems } from './problems.ts';
import type { StepRequest } from './step-request.ts';

type Links = Pick<StepRequest, 'after' | 'afterAny' | 'uses'>;

/**
 * Moves the support steps out of each step's `after` and into its `uses`. A step also uses each service whose address
 * it names, and on a command line every support step.
 */
export function linkSupport(steps: Unlinked[], isCommandLine: boolean, problems: Problems): void {
  const requests = steps.map(({ request }) => request);
  const support = requests.filter(isSupport);
  const servicesNamedBy = serviceFinder(requests, problems);
  // Steps that share one `after` list go on doing so.
  const extended = oncePerObject((_after: number[]) => new Map<string, number[]>());
  for (const step of steps) {
    const { request } = step;
    const implied = isCommandLine ? support.filter((one) => precedes(one, request)) : [];
    const added = [...servicesNamedBy(step), ...implied]
      .map(({ index }) => index)
      .filter((index) => index !== request.index);
    if (added.length === 0) continue;
    const { after } = request;
    request.after = remembered(extended(after), String(added), () => unique([...after, ...added]));
  }
  checkOptions(steps, problems);
  if (support.length === 0) return;
  problems.refuseIfAny();
  const ordered = inDependencyOrder(requests);
  const sound = new Set(ordered);
  for (const step of steps.filter(({ request }) => isSupport(request) && !sound.has(request)))
    problems.add(
      placeOfName(step),
      `${step.request.name} waits for a step that waits for it. Remove one of the links.`,
    );
  problems.refuseIfAny();
  moveLinks(ordered, requests);
  refuseUnused(steps, problems);
}

/** On a command line, support steps follow one another as they are written, and the rest follow them all. */
function precedes(support: StepRequest, step: StepRequest): boolean {
  return !isSupport(step) || (support.index < step.index && support.written !== step.written);
}

function checkOptions(steps: Unlinked[], problems: Problems): void {
  const hasService = steps.some(({ request }) => request.options.service);
  for (const step of steps) {
    const { options } = step.request;
    const refuse = (message: string) => problems.add(placeOfName(step), message);
    if (options.ready && !hasService) refuse('--ready is for a service. Add --service.');
    if (!isSupport(step.request)) continue;
    if (options.service && options.setup) refuse('--service and --setup exclude each other. Keep one.');
    const isUnseen = [options.output, options.error].some((path) => /%\d*[tnN]/.test(path ?? ''));
    if (options.service && options.ready?.kind === 'output' && isUnseen)
      refuse('--ready output: cannot see a file for each rank or node. Give -o one file.');
    options.pack = false;
    // Waiting is what a service is for.
    if (options.service) options.stall ??= 0;
  }
}

/** Steps with equal `uses` share one array, by which the engine groups them. */
function moveLinks(ordered: StepRequest[], all: StepRequest[]): void {
  const byAfter = new Map<number[], Links>();
  const shared = new Map<string, number[]>();
  const linksOf = (step: StepRequest): Links => {
    const before = step.after.map((index) => all[index] as StepRequest);
    const uses = unique(before.flatMap((one) => passedOnBy(one, all))).sort((a, b) => a - b);
    const { after, afterAny } = before.some(isSupport) ? withoutSupport(step, before) : step;
    return {
      after,
      afterAny,
      uses: uses.length > 0 ? remembered(shared, String(uses), () => uses) : undefined,
    };
  };
  for (const step of ordered) {
    const links = remembered(byAfter, step.after, () => linksOf(step));
    Object.assign(step, links);
  }
}

/** What a step has to use because it comes after `earlier`. Staged data is for all later steps, and a service is not. */
function passedOnBy(earlier: StepRequest, all: StepRequest[]): number[] {
  const { index, uses = [] } = earlier;
  if (isSupport(earlier)) return [...uses, index];
  const needsService = ({ options, uses = [] }: StepRequest) =>
    options.service || uses.some((used) => all[used]?.options.service);
  return uses.filter((used) => !needsService(all[used] as StepRequest));
}

/** A step waits for what its support steps wait for, so that it is due only when they can start. */
function withoutSupport(step: StepRequest, before: StepRequest[]): Links {
  const setOf = oncePerObject((indexes: number[]) => new Set(indexes));
  const linkOf = ({ afterAny }: StepRequest, index: number) => ({
    indexes: [index],
    mayFail: afterAny !== undefined && setOf(afterAny).has(index),
  });
  return joinLinks(
    before.flatMap((one) =>
      isSupport(one) ? one.after.map((index) => linkOf(one, index)) : linkOf(step, one.index),
    ),
  );
}

function refuseUnused(steps: Unlinked[], problems: Problems): void {
  const lists = unique(steps.flatMap(({ request }) => (isSupport(request) ? [] : [request.uses ?? []])));
  const used = new Set(lists.flat());
  for (const step of steps) {
    const { request } = step;
    if (!isSupport(request) || used.has(request.index)) continue;
    const option = request.options.service ? '--service' : '--setup';
    problems.add(
      placeOfName(step),
      `${request.name} would never run: ${option} runs only for the steps after it, and there is none. Add one with "after: [${request.name}]" or behind --and, or drop ${option}.`,
    );
  }
}

/** Returns the function that finds the service that each `{NAME.host}` and `{NAME.port}` of a step means. */
function serviceFinder(all: StepRequest[], problems: Problems): (step: Unlinked) => StepRequest[] {
  let byName: Map<string | undefined, StepRequest[]> | undefined;
  return (step) =>
    addressesIn(step.request).flatMap((name) => {
      // A step's own name comes before that of a written step.
      byName ??= new Map([...groupBy(all, ({ written }) => written), ...groupBy(all, (one) => one.name)]);
      const named = byName.get(name) ?? [];
      const services = named.filter(({ options }) => options.service);
      const { index: own, after } = step.request;
      const linked =
        services.length > 1 ? services.filter(({ index }) => index === own || after.includes(index)) : [];
      const meant = linked.length > 0 ? linked : services;
      const fault = meant.length === 1 ? undefined : whyNoService(name, named, meant, all);
      if (fault) problems.add(placeOfName(step), `{${name}.host} and {${name}.port}: ${fault}`);
      return meant;
    });
}

/** Braces that are near no service's name are the program's own, as in Python's f"{args.port}". */
function whyNoService(name: string, named: StepRequest[], meant: StepRequest[], all: StepRequest[]) {
  const names = (steps: StepRequest[]) => steps.map((step) => step.name);
  if (meant.length > 1) return `that may be ${listed(names(meant), 4, 'or')}. Name one of them.`;
  if (named.length > 0) return `${name} is no service. Give it --service, or another name.`;
  const services = names(all.filter(({ options }) => options.service));
  const letters = (word: string) => [...word].sort().join('');
  const near =
    nearest(name, services, name.length > 4 ? 2 : 1) ??
    services.find((one) => letters(one) === letters(name));
  return near && `there is no such service. Write ${near}, or if you mean the braces, rename ${near}.`;
}

function addressesIn({ command, options: { env = [], ready }, templates = [] }: StepRequest): string[] {
  const texts = [
    ...command,
    ...env.map(([, value]) => value),
    ready?.text ?? '',
    ...templates.flatMap(({ source }) => source.names.map((name) => `{${name}}`)),
  ];
  const found = texts.flatMap((text) => (text.includes('t}') ? [...text.matchAll(ADDRESS)] : []));
  return unique(found.map(([, name = '']) => name));
}
