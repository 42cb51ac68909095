import type { Settled, Table } from '../request/options.ts';
import { layered, optionIn, settle } from '../request/raw-options.ts';
import { loadSettings } from '../request/settings.ts';
import type { Invocation } from './parser.ts';

/** The options of a command other than `run` and `plan`: its flags, over the settings that apply to it. */
export async function optionsOf<T extends Table>(table: T, { options }: Invocation): Promise<Settled<T>> {
  const settings = (await loadSettings(process.env)).filter(({ name }) => !optionIn(table, name)?.once);
  return settle(table, layered(table, settings, options));
}
