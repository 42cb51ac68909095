import { smallHash } from '../base/hash.ts';

/** Below the kernel's ephemeral range and PyTorch's default of 29500. */
const FIRST_PORT = 15_000;
const PORTS = 14_000;
/** Spare ports lie below the others, so a step that is moved to one cannot take another step's port. */
const SPARE_PORTS = 5000;

/** A rendezvous port that no step in `taken` has. `seed` spreads jobs that share a node over the range. */
export function freePort(seed: string, taken: ReadonlySet<number>): number {
  let offset = smallHash(seed) % PORTS;
  while (taken.size < PORTS && taken.has(FIRST_PORT + offset)) offset = (offset + 1) % PORTS;
  return FIRST_PORT + offset;
}

/** `port`, or a spare one if another program listens on it. */
export function avoidingListeners(port: number, listening: ReadonlySet<number>): number {
  let chosen = port;
  for (let tries = 0; listening.has(chosen) && tries < SPARE_PORTS; tries++)
    chosen = FIRST_PORT - SPARE_PORTS + ((port + tries) % SPARE_PORTS);
  return chosen;
}
