import { lstatSync, statSync } from 'node:fs';
import { ExplorerSync } from 'cosmiconfig/dist/ExplorerSync.js';
import { Refusal } from '../../base/errors.ts';
import { readText } from '../../base/files.ts';
import { LIMITS } from '../../base/limits.ts';
import type { Environment } from '../../base/tool.ts';
import { spelled } from '../../base/words.ts';
import { asVisibility, headersGpuBinding } from '../header.ts';
import { Problems } from '../problems.ts';
import { entriesOf, optionsIn } from './entries.ts';
import { layered, type RawOption, settle } from './raw.ts';
import { RUN_OPTIONS, STEP_OPTIONS, type Table } from './table.ts';

const SETTINGS: Table = Object.fromEntries(
  Object.entries<Table[string]>({ ...STEP_OPTIONS, ...RUN_OPTIONS }).filter(([, option]) => !option.once),
);

/** What the config file and then the `COSTEP_*` variables set. Flags go on top of these. */
export async function loadSettings(env: Environment, configFlag?: string): Promise<RawOption[]> {
  const fromVariables = Object.keys(SETTINGS).flatMap((name) => {
    const place = spelled(name, 'variables');
    return env[place] ? [{ name, text: env[place], place }] : [];
  });
  const fromHeader = asVisibility(headersGpuBinding(env), "the job's --gpu-bind");
  const file = configFileOf(env, configFlag);
  const problems = new Problems();
  const settings = layered(SETTINGS, fromHeader, file ? await readConfig(file, problems) : [], fromVariables);
  for (const raw of settings) problems.collect(() => settle(SETTINGS, [raw]));
  problems.refuseIfAny();
  return settings;
}

export function configFileOf(env: Environment, configFlag?: string): string | undefined {
  return configFlag ?? (env.COSTEP_CONFIG || findConfig());
}

/**
 * Looks from the current folder up to the home folder, then in the user's config folder. The explorer is
 * built directly, because `cosmiconfigSync()` would first execute `.config/config.cjs` and parse `package.json`.
 */
function findConfig(): string | undefined {
  const found = () => true;
  const passOver = () => undefined;
  const path = new ExplorerSync({
    moduleName: 'costep',
    searchPlaces: ['.costeprc', '.costeprc.yaml', '.costeprc.yml', '.costeprc.json'],
    searchStrategy: 'global',
    loaders: { default: found, '.js': passOver, '.cjs': passOver, '.ts': passOver },
    transform: (result: unknown) => result,
    ignoreEmptySearchPlaces: true,
    cache: false,
    metaConfigFilePath: null,
    mergeImportArrays: false,
    mergeSearchPlaces: false,
  }).search()?.filepath;
  // Settings can run code, through `env` or `mpirun`. Whoever owns a link chooses the file.
  if (path && [lstatSync(path), statSync(path)].some(({ uid }) => uid !== 0 && uid !== process.getuid?.()))
    throw new Refusal(
      `${path} is another user's, and its settings could run their code as you. To trust it, name it with --config or COSTEP_CONFIG. To do without it, name /dev/null.`,
    );
  return path;
}

async function readConfig(file: string, problems: Problems): Promise<RawOption[]> {
  const { parseValue } = await import('../document.ts');
  const root = parseValue(await readText(file, LIMITS.stepFileBytes), file, problems);
  return optionsIn(entriesOf(root, 'a config file', problems), SETTINGS, [], problems);
}
