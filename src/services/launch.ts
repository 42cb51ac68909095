import { ADDRESS } from '../base/support.ts';
import type { AttemptEvent, AttemptHandle } from '../engine/ports.ts';
import type { RunSpec } from '../launchers/launcher.ts';
import type { Step } from '../placement/step.ts';
import { ReadyWatch } from './ready-watch.ts';

type Start = (spec: RunSpec, emit: (event: AttemptEvent) => void) => AttemptHandle;

interface Address {
  /** The service's name, and that of its written step. */
  names: string[];
  host: string;
  port: string;
}

/** Returns `start` for a run with services: it fills in their addresses, and tells when each is ready. */
export function withServices(start: Start): Start {
  /** Of each service's newest attempt, by index. */
  const addresses = new Map<number, Address>();
  return (written, emit) => {
    const { step, allocation, placement, port } = written;
    if (!step.uses && !step.options.service) return start(written, emit);
    const host = allocation.kind === 'local' ? 'localhost' : (placement.hosts[0] ?? '');
    const names = [step.written ?? step.name, step.name];
    if (step.options.service) addresses.set(step.index, { names, host, port: String(port) });
    const known = [...(step.uses ?? []), step.index].flatMap((index) => addresses.get(index) ?? []);
    const spec = { ...written, step: withAddresses(step, known) };
    if (!step.options.service) return start(spec, emit);

    const watch = new ReadyWatch(spec, host, emit);
    return start(watch.spec, (event) => {
      emit(event);
      watch.hear(event);
    });
  };
}

/** A host's name and a port are plain words, so they go into shell text as they are. */
function withAddresses(step: Step, addresses: Address[]): Step {
  const values = new Map<string, string>(
    addresses.flatMap(({ names, host, port }) =>
      names.flatMap((name) => [[`${name}.host`, host] as const, [`${name}.port`, port] as const]),
    ),
  );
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
