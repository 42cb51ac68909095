import { ADDRESS } from '../base/support.ts';
import type { Starter } from '../launchers/launcher.ts';
import type { Step } from '../placement/step.ts';
import { ReadyWatch } from './ready-watch.ts';

/** Returns `start` for a run with services: it fills in their addresses, and tells when each is ready. */
export function withServices(start: Starter['start']): Starter['start'] {
  /** The values of `{NAME.host}` and `{NAME.port}` for each service's newest attempt, by its index. */
  const addresses = new Map<number, [field: string, value: string][]>();
  return (written, emit) => {
    const { step, allocation, placement, port } = written;
    if (!step.uses && !step.options.service) return start(written, emit);
    const host = allocation.kind === 'local' ? 'localhost' : (placement.hosts[0] ?? '');
    const names = [step.written ?? step.name, step.name];
    const hosts = names.map((name): [string, string] => [`${name}.host`, host]);
    const ports = names.map((name): [string, string] => [`${name}.port`, String(port)]);
    if (step.options.service) addresses.set(step.index, [...hosts, ...ports]);
    const known = [...(step.uses ?? []), step.index].flatMap((index) => addresses.get(index) ?? []);
    const spec = { ...written, step: withAddresses(step, new Map(known)) };
    if (!step.options.service) return start(spec, emit);

    const watch = new ReadyWatch(spec, host, emit);
    return start(watch.spec, (event) => {
      emit(event);
      watch.hear(event);
    });
  };
}

/** A host's name and a port are plain words, so they go into shell text as they are. */
function withAddresses(step: Step, values: Map<string, string>): Step {
  const fill = (text: string) => text.replace(ADDRESS, (whole) => values.get(whole.slice(1, -1)) ?? whole);
  const { env, ready } = step.options;
  return {
    ...step,
    command: step.command.map(fill),
    options: {
      ...step.options,
      env: env?.map(([name, value]) => [name, fill(value)]),
      ready: ready && { ...ready, text: fill(ready.text) },
    },
    templates: step.templates?.map((copy) => {
      const own = [...copy.values].map(([name, value]) => [name, fill(value)] as const);
      return { ...copy, values: new Map([...own, ...values]) };
    }),
  };
}
