import { execaSync } from 'execa';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { editedCommandOf } from '../../src/launchers/shell-line.ts';
import { hasConda, OLD_BASH } from '../rig/conda.ts';

/** Scripts of nested pipelines. `@` is a writer whose reader leaves early, and `%` a reader that takes all. */
const { script } = fc.letrec((tie) => ({
  simple: fc.constantFrom('true', 'false', 'echo a', 'echo $?', '(exit 3)', '@', "echo 'é | b'"),
  command: fc.oneof(
    { maxDepth: 2 },
    tie('simple'),
    tie('list').map((list) => `{ ${list}; }`),
    tie('list').map((list) => `( ${list} )`),
    tie('list').map((list) => `x=$( ${list} )`),
    tie('list').map((list) => `if ${list}; then echo yes; fi`),
  ),
  pipeline: fc
    .tuple(fc.constantFrom('', '', '! '), tie('command'), fc.constantFrom('', ' | %', ' | % | (%; exit 4)'))
    .map((parts) => parts.join('').replace('! @', '! { @; }')),
  list: fc.oneof(
    tie('pipeline'),
    fc
      .tuple(tie('pipeline'), fc.constantFrom('; ', '\n', ' && ', ' || '), tie('pipeline'))
      .map((parts) => parts.join('')),
  ),
  script: fc
    .array(tie('list'), { minLength: 1, maxLength: 2 })
    .map((lists) => lists.join('\n').replaceAll('%', 'cat')),
}));

test.each(['/bin/bash', ...(hasConda('bash-4.4') ? [OLD_BASH] : [])])(
  "under %s, text runs as with bash's own options, and a writer whose reader left as if it had ended",
  (bash) => {
    const run = (words) => {
      const { exitCode, stdout } = execaSync(bash, words, { reject: false, stdin: 'ignore' });
      return { exitCode, stdout };
    };
    fc.assert(
      fc.property(script, (text) => {
        const step = {
          command: ['/bin/bash', '--norc', '-c', `:; ${text.replaceAll('@', 'yes | head -1')}`],
        };
        const { command } = editedCommandOf({ step, env: {} });
        const options = text.includes('\n') ? '-eo' : '-o';
        expect(run(command.slice(1))).toEqual(
          run(['--norc', options, 'pipefail', '-c', text.replaceAll('@', 'echo y')]),
        );
      }),
      { numRuns: 60 },
    );
  },
);
