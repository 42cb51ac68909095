import { Refusal } from '../../base/errors.ts';
import { didYouMean } from '../../base/suggest.ts';
import { shown } from '../../base/words.ts';
import { type Kind, resultPatterns } from './values.ts';

/** When a service is ready for its clients. `text` is a regular expression or shell text. */
export interface ReadyWhen {
  kind: 'port' | 'started' | 'output' | 'command';
  text: string;
}

export const readiness: Kind<ReadyWhen> = {
  hint: 'WHEN',
  schema: { type: 'string' },
  parse(value) {
    if (value === 'port' || value === 'started') return { kind: value, text: '' };
    const [, kind, text = ''] = /^(output|command): ?(.+)$/s.exec(value) ?? [];
    if (kind === 'output') resultPatterns.parse(`output=${text}`);
    if (kind === 'output' || kind === 'command') return { kind, text };
    const near = didYouMean(value.replace(/:.*/s, ':'), ['port', 'started', 'output:', 'command:']);
    throw new Refusal(`${shown(value)} is not port, started, output:REGEX or command:SHELL.${near}`);
  },
};
