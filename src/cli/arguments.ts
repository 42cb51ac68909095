import { isUtf8 } from 'node:buffer';
import { readFileSync } from 'node:fs';
import { Refusal } from '../base/errors.ts';
import { limitHeapGrowth } from '../base/heap.ts';
import { isSpoilt, spoiltVariables } from '../base/spoilt-bytes.ts';
import { ask } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { listed, shown } from '../base/words.ts';
import { type CommandLine, cutCommandLine, UnknownOption } from '../request/argv.ts';
import { layered, settle } from '../request/options/raw.ts';
import { configFileOf, loadSettings } from '../request/options/settings.ts';
import { pluginOptions } from '../request/options/srun.ts';
import { PAPER_OPTIONS, RUN_OPTIONS } from '../request/options/table.ts';
import { type Request, readRequest } from '../request/request.ts';
import type { StepRequest } from '../request/step-request.ts';

/** Reads the words after `run` or `plan`, with the settings under them. Nothing when they only asked for help. */
export async function readArguments(command: 'run' | 'plan', words: string[]): Promise<Request | undefined> {
  refuseSpoilt(words);
  // The settings may change the separator, and the words may name the settings' file, so a first reading only looks for that.
  const first = await cut(words, RUN_OPTIONS.separator.fallback).catch(() => undefined);
  const help = first?.runOptions.find(({ name }) => name === 'help' || name === 'version');
  if (help) return void (await import('./invocation.ts')).parseInvocation([command, `--${help.name}`]);
  const config = configFileOf(process.env, first?.runOptions.findLast(({ name }) => name === 'config')?.text);
  if (config && command === 'plan') say(`settings are read from ${config}`);
  const settings = await loadSettings(process.env, config ?? '');
  const { separator } = settle(RUN_OPTIONS, settings);
  const line = first && separator === RUN_OPTIONS.separator.fallback ? first : await cut(words, separator);

  const flags = line.runOptions;
  const onPaper = command === 'run' && flags.find(({ name }) => name in PAPER_OPTIONS);
  if (onPaper)
    throw new Refusal(
      `${onPaper.place} describes an allocation on paper, where nothing can run. Use costep plan.`,
    );
  const options = settle(RUN_OPTIONS, layered(RUN_OPTIONS, settings, flags));
  // A plan needs all the steps.
  if (command === 'plan') options.stream = false;
  const packs = [...settings, ...line.steps.flatMap((step) => step.options)].some(
    ({ name }) => name === 'pack',
  );
  if (command === 'run' && (packs || options.stream)) limitHeapGrowth();
  // It takes effect only after the next full collection, so it cannot wait until the steps are counted.
  else if (command === 'run' && (options.resume || options.requeue)) limitHeapGrowth(100);
  const request = await readRequest(line.steps, options, settings);
  checkSpoiltVariables(request.steps);
  return { ...request, paper: settle(PAPER_OPTIONS, flags) };
}

/** Node.js has put U+FFFD for bytes that are not UTF-8, so the step would get another word. */
function refuseSpoilt(words: string[]): void {
  const spoilt = words.find(isSpoilt);
  if (spoilt === undefined || isUtf8(readFileSync('/proc/self/cmdline'))) return;
  throw new Refusal(
    `${shown(spoilt)} has bytes that are not UTF-8. Rename the file, or let the step's shell spell them: bash -c "cat $'caf\\351'".`,
  );
}

/** A step would get another path, or another value than the one that it names. Other variables are seldom read. */
function checkSpoiltVariables(steps: StepRequest[]): void {
  const names = spoiltVariables(process.env);
  if (names.length === 0 || isUtf8(readFileSync('/proc/self/environ'))) return;
  const isNamed = (name: string) => steps.some(({ command }) => command.some((word) => word.includes(name)));
  const used = names.find((name) => process.env[name]?.includes('/') || isNamed(name));
  const fault = `U+FFFD for the bytes that are not UTF-8 in ${used ?? listed(names)}. costep srun passes them on unchanged`;
  if (used) throw new Refusal(`steps would get ${fault}. If they do not need it, unset it.`);
  say(`steps get ${fault}.`);
}

/** An option that costep does not know may be one that the site's plugins add to srun. */
async function cut(words: string[], separator: string): Promise<CommandLine> {
  try {
    return cutCommandLine(words, separator);
  } catch (error) {
    const help =
      error instanceof UnknownOption ? await ask('srun', ['--help'], { timeoutMs: 5000 }) : undefined;
    if (!help?.ok) throw error;
    return cutCommandLine(words, separator, pluginOptions(help.text));
  }
}
