import { statSync } from 'node:fs';
import { Refusal } from '../../base/errors.ts';
import { isAllowed, readIfThere, splitLines } from '../../base/files.ts';
import { shown } from '../../base/words.ts';
import type { MpirunRequest } from '../../launchers/mpirun/request.ts';

/** One entry of `-host` or of a hostfile. */
export interface HostEntry {
  name: string;
  slots?: number;
}

const LARGEST_HOSTFILE = 2 ** 24;
/** "n1" or "n1:4". */
const WITH_COLON = /^([\w.-]+)(?::([1-9]\d{0,6}))?$/;
/** "n1", "n1 slots=4" or "n1 slots=4 max_slots=4". */
const WITH_SLOTS =
  /^([\w.-]+)(?:\s+(?:slots|cpu|count)\s*=\s*([1-9]\d{0,6})(?:\s+max[_-]slots\s*=\s*\d+)?)?$/;

/** The entries that a line names, in its order. */
export function readHosts({ hosts, flavour }: MpirunRequest): HostEntry[] | undefined {
  if (!hosts) return undefined;
  if (hosts.topic === 'hosts') return hosts.text.split(',').map((entry) => entryOf(entry, WITH_COLON));
  const stat = isAllowed(hosts.text, 0) ? statSync(hosts.text) : undefined;
  // A pipe can be read only once, and that is for mpirun to do.
  const text = stat?.isFile() && stat.size < LARGEST_HOSTFILE ? readIfThere(hosts.text) : undefined;
  if (text === undefined) throw new Refusal(`its hostfile ${shown(hosts.text)} is no plain file`);
  return parseHostfile(text, flavour.startsWith('openmpi'));
}

export function parseHostfile(text: string, isOpenMpi: boolean): HostEntry[] {
  const lines = splitLines(text).flatMap((line) => line.replace(/#.*/, '').trim() || []);
  if (lines.length === 0) throw new Refusal('its hostfile is empty');
  return lines.map((line) => entryOf(line, isOpenMpi ? WITH_SLOTS : WITH_COLON));
}

function entryOf(entry: string, form: RegExp): HostEntry {
  const [, name, slots] = form.exec(entry) ?? [];
  if (!name) throw new Refusal(`costep does not read ${shown(entry)} as a host`);
  return { name, slots: slots ? Number(slots) : undefined };
}
