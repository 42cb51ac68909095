import { smallHash } from '../base/hash.ts';

/** Below the kernel's ephemeral range and PyTorch's default of 29500. */
const FIRST_PORT = 15_000;
const PORTS = 14_000;

/** A rendezvous port that no step in `taken` has. `seed` spreads jobs that share a node over the range. */
export function freePort(seed: string, taken: ReadonlySet<number>): number {
  let offset = smallHash(seed) % PORTS;
  while (taken.size < PORTS && taken.has(FIRST_PORT + offset)) offset = (offset + 1) % PORTS;
  return FIRST_PORT + offset;
}
