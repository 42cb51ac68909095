import { layered, optionIn, settle } from '../request/options/raw.ts';
import { loadSettings } from '../request/options/settings.ts';
import type { Settled, Table } from '../request/options/table.ts';
import type { Invocation } from './invocation.ts';

/** The options of a command other than `run` and `plan`: its flags, over the settings that apply to it. */
export async function optionsOf<T extends Table>(table: T, { options }: Invocation): Promise<Settled<T>> {
  const settings = (await loadSettings(process.env)).filter(({ name }) => !optionIn(table, name)?.once);
  return settle(table, layered(table, settings, options));
}
