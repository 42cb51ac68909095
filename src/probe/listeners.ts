import type { Allocation } from '../allocation/allocation.ts';
import type { Environment } from '../base/tool.ts';
import { piece } from '../shell/scripts.ts';
import { Probe } from './probe.ts';

/** The TCP ports on which some program listens, on any node that answers. */
export async function readListeners(allocation: Allocation, env: Environment): Promise<number[]> {
  const probe = new Probe(allocation, env);
  const hosts = allocation.nodes.map(({ name }) => name);
  const { answers } = await probe.ask(hosts, piece('list_listeners')).finally(() => probe.close());
  return [...answers.values()].flat().flatMap((line) => {
    const [, port] = /^\s*\d+: [0-9A-F]+:([0-9A-F]{4}) /.exec(line) ?? [];
    return port ? [Number.parseInt(port, 16)] : [];
  });
}
