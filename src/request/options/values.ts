import { Refusal, reasonOf } from '../../base/errors.ts';
import { LIMITS } from '../../base/limits.ts';
import { didYouMean } from '../../base/suggest.ts';
import { parseSize, parseTime, parseTimeLimit } from '../../base/units.ts';
import { listed, number, shown } from '../../base/words.ts';
import { jsonMembers } from '../json-text.ts';
import { numberRange } from '../sweeps/range.ts';

/** A kind of value: how it is read from text, named in help, and described in the JSON Schema. */
export interface Kind<T> {
  /** Empty for a flag, which takes no value on the command line. */
  hint: string;
  parse: (text: string) => T;
  schema: object;
  /** Repeats add up. In a file the value is a list, or a map of NAME: VALUE. */
  many?: 'list' | 'map';
  choices?: readonly string[];
}

export interface GpuCount {
  count: number;
  type?: string;
}

export interface Distribution {
  /** Ranks dealt to a node at each turn: 1 is cyclic, and 0 is block, which fills the node. */
  plane: number;
  arbitrary: boolean;
  /** The levels within a node, with their colon: ":cyclic". */
  inner: string;
  /** The user chose the layout among nodes. */
  isStated: boolean;
}

export interface Sweep {
  name: string;
  values: string[];
}

const scalar = { type: ['string', 'number'] };

export const flag: Kind<boolean> = {
  hint: '',
  schema: { type: 'boolean' },
  parse(text) {
    if (/^(true|yes|on|1)$/i.test(text)) return true;
    if (/^(false|no|off|0)$/i.test(text)) return false;
    throw new Refusal(`${shown(text)} is neither true nor false.`);
  },
};

export function text(hint: string): Kind<string> {
  const parse = (value: string) => {
    if (value === '') throw new Refusal(`the value is empty. Give a ${hint}.`);
    return value;
  };
  return { hint, parse, schema: scalar };
}

export function whole(minimum: number, maximum: number): Kind<number> {
  const parse = (value: string) => {
    if (/^\d+$/.test(value) && Number(value) >= minimum && Number(value) <= maximum) return Number(value);
    throw new Refusal(`${shown(value)} is not a whole number from ${minimum} to ${number(maximum)}.`);
  };
  return {
    hint: 'N',
    parse,
    schema: { type: ['integer', 'string'], minimum, maximum, pattern: '^\\d+$|\\{' },
  };
}

export function oneOf<const T extends string>(...choices: T[]): Kind<T> {
  const parse = (value: string) => {
    const choice = choices.find((candidate) => candidate === value);
    if (choice) return choice;
    throw new Refusal(`${shown(value)} is not ${listed(choices, 9, 'or')}.${didYouMean(value, choices)}`);
  };
  return { hint: choices.join('|'), parse, choices, schema: { enum: choices } };
}

export function repeated(hint: string): Kind<string[]> {
  return {
    hint,
    many: 'list',
    parse: (value) => [value],
    schema: { type: ['array', 'string'], items: scalar },
  };
}

export function paths(hint: string): Kind<string[]> {
  return { ...repeated(hint), parse: (value) => [text('PATH').parse(value)] };
}

export const SIGNALS = ['USR1', 'USR2', 'HUP', 'INT', 'TERM', 'QUIT', 'ALRM', 'XCPU', 'URG'] as const;

/** A signal that costep can catch, with or without SIG in front. */
export const signal: Kind<NodeJS.Signals> = {
  hint: 'SIGNAL',
  choices: SIGNALS,
  schema: { type: 'string' },
  parse: (value) => `SIG${oneOf(...SIGNALS).parse(value.toUpperCase().replace(/^SIG/, ''))}`,
};

export const time: Kind<number> = {
  hint: 'TIME',
  parse: parseTime,
  schema: { anyOf: [{ type: 'string' }, { const: 0 }] },
};
export const timeLimit: Kind<number> = { hint: 'TIME', parse: parseTimeLimit, schema: scalar };
export const memory: Kind<number> = { hint: 'SIZE', parse: parseSize, schema: scalar };

export const nodeCount: Kind<{ min: number; max: number }> = {
  hint: 'N',
  schema: scalar,
  parse(value) {
    const [, low = value, high = low] = /^(\d+)-(\d+)$/.exec(value) ?? [];
    const min = whole(1, LIMITS.hosts).parse(low);
    return { min, max: whole(min, LIMITS.hosts).parse(high) };
  },
};

export const component: Kind<number> = {
  ...whole(0, 127),
  parse(value) {
    if (!/^\d+[,-]/.test(value)) return whole(0, 127).parse(value);
    throw new Refusal(
      `${shown(value)} is not one number. A step stays within one component; use srun itself for one that spans several.`,
    );
  },
};

export const gpuCount: Kind<GpuCount> = {
  hint: '[TYPE:]N',
  schema: scalar,
  parse(value) {
    const [, type, amount = value] = /^([\w.+-]+):(.*)$/.exec(value) ?? [];
    if (/^\d*\.\d+$/.test(amount))
      throw new Refusal(
        `${shown(amount)} is not a whole number. A part of one GPU is --gpus-per-task=0.01 to 0.99.`,
      );
    return { count: whole(0, LIMITS.ranks).parse(amount), type };
  },
};

export const gpuCountOrPart: Kind<GpuCount> = {
  ...gpuCount,
  parse(value) {
    const [, type, part] = /^(?:([\w.+-]+):)?(0?\.\d+|\d\.0+)$/.exec(value) ?? [];
    return Number(part) >= 0.01 ? { count: Number(part), type } : gpuCount.parse(value);
  },
};

/** GPUs on each node, and the other generic resources, which are handed on. */
export const gres: Kind<{ gpus?: GpuCount; others: string[] }> = {
  hint: 'LIST',
  schema: { type: 'string' },
  parse(value) {
    if (value.toLowerCase() === 'none') return { gpus: { count: 0 }, others: [] };
    const entries = value.split(',');
    const [gpu, second] = entries.filter((entry) => /^gpu(:|$)/.test(entry));
    const parts = gpu && /^gpu(?::(?!\d+$)([\w.+-]+))?(?::(\d{1,5}))?$/.exec(gpu);
    if (second || parts === null || entries.some((entry) => !/^[\w.+:/-]+$/.test(entry))) {
      throw new Refusal(`${shown(value)} is not none, gpu:N or gpu:TYPE:N (one kind of GPU a step).`);
    }
    const gpus = parts ? { count: Number(parts[2] ?? 1), type: parts[1] } : undefined;
    return { gpus, others: entries.filter((entry) => entry !== gpu) };
  },
};

export const distribution: Kind<Distribution> = {
  hint: 'block|cyclic|plane=K',
  schema: { type: 'string' },
  parse(value) {
    const [, outer, plane, inner = ''] =
      /^(block|cyclic|arbitrary|\*|plane=([1-9]\d{0,6}))((?::(?:block|cyclic|fcyclic|\*)){0,2})(?:,(?:no)?pack)?$/i.exec(
        value,
      ) ?? [];
    if (outer === undefined) {
      const hint = didYouMean(value, ['block', 'cyclic', 'arbitrary']);
      throw new Refusal(`${shown(value)} is not block, cyclic, plane=K or arbitrary.${hint}`);
    }
    const kind = outer.toLowerCase();
    return {
      plane: Number(plane ?? (kind === 'cyclic' ? 1 : 0)),
      arbitrary: kind === 'arbitrary',
      inner,
      isStated: kind !== '*',
    };
  },
};

export const variables: Kind<[name: string, value: string][]> = {
  hint: 'NAME=VALUE',
  many: 'map',
  schema: {
    type: ['object', 'array'],
    additionalProperties: { type: ['string', 'number', 'boolean'] },
    items: { type: 'string' },
  },
  parse: (value) => [assignment(value, /^[A-Za-z_]\w*$/, 'OMP_NUM_THREADS=4')],
};

export const SWEEP_NAME = /^[\p{L}_][\p{L}\p{M}\p{N}_.-]*$/u;

/** Values for `{NAME}`. */
export const namedValues: Kind<[name: string, value: string][]> = {
  ...variables,
  // `NAME={NAME}` says that the braces are text, whatever they hold.
  parse: (value) => [assignment(value, /^([^=]+)=\{\1\}$/.test(value) ? /./ : SWEEP_NAME, 'k=4')],
};

export interface ResultPattern {
  name: string;
  /** `^` and `$` match at every line. */
  pattern: RegExp;
}

export const resultPatterns: Kind<ResultPattern[]> = {
  ...variables,
  hint: 'NAME=REGEX',
  parse(value) {
    const [name, source] = assignment(value, SWEEP_NAME, "'loss=^loss: (\\S+)'");
    if (source === '') throw new Refusal(`${name} has no pattern. Write '${name}=^${name}: (\\S+)'.`);
    if (/\n|(?<![\\^])(\\\\)*\\n(?![^[]*\])/.test(source))
      throw new Refusal(
        `${shown(source)} has a line end in it, and output is matched a line at a time. Match one line.`,
      );
    try {
      return [{ name, pattern: new RegExp(source, 'm') }];
    } catch (error) {
      const why = reasonOf(error).split(': ').at(-1)?.toLowerCase();
      throw new Refusal(
        `${shown(source)} is not a regular expression: ${why}. Use JavaScript's syntax, with a backslash before a bracket that is meant as text.`,
      );
    }
  },
};

export const factor: Kind<number> = {
  hint: 'F',
  schema: scalar,
  parse(value) {
    if (/^\d+(\.\d+)?$/.test(value) && Number(value) >= 1 && Number(value) <= 100) return Number(value);
    throw new Refusal(`${shown(value)} is not a factor from 1 to 100, such as 1.5 or 2.`);
  },
};

const word = { type: ['string', 'number', 'boolean'] };

export const sweeps: Kind<Sweep[]> = {
  hint: 'NAME=A,B,C',
  many: 'map',
  schema: {
    type: ['object', 'array'],
    additionalProperties: { type: ['array', 'string', 'number'], items: word, minItems: 1 },
    items: { type: ['object', 'string'], additionalProperties: { type: [...word.type, 'null'] } },
  },
  parse(value) {
    const [name, list] = sweepAssignment(value);
    if (list === '') throw new Refusal(`${name} has no values. Write ${name}=a,b,c or ${name}=1..8.`);
    return [{ name, values: numberRange(list) ?? list.split(',') }];
  },
};

const assignments = { type: ['object', 'string'], additionalProperties: { type: 'string' } };

export const jsonSweeps: Kind<Sweep[]> = {
  hint: 'NAME=LIST',
  many: 'map',
  schema: assignments,
  parse(value) {
    const [name, list] = sweepAssignment(value);
    const values = jsonMembers(list, '[');
    if (values?.length) return [{ name, values }];
    throw new Refusal(
      `${shown(list)} is not a JSON list with items. Write '${name}=[[64,64],"a,b"]', in quotes.`,
    );
  },
};

/** The paths are filled in by `readSweepFiles`. */
export const pathSweeps: Kind<Sweep[]> = {
  hint: 'NAME=GLOB',
  many: 'map',
  schema: assignments,
  parse: (value) => [{ name: sweepAssignment(value)[0], values: [] }],
};

export function sweepAssignment(value: string): [string, string] {
  return assignment(value, SWEEP_NAME, 'seed=1..8');
}

function assignment(value: string, validName: RegExp, example: string): [string, string] {
  const cut = value.indexOf('=');
  const name = value.slice(0, cut);
  if (cut < 0 || !validName.test(name))
    throw new Refusal(`${shown(value)} is not NAME=VALUE, such as ${example}.`);
  return [name, value.slice(cut + 1)];
}
