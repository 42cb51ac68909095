import { expect, test } from 'vitest';
import { errorLineOf } from '../../src/base/error-line.ts';
import { lastWithError, Tail } from '../../src/process/tail.ts';

/** As the report finds it: among the few lines that a run has kept of a step's standard error. */
function errorAfter(...writes) {
  const tail = new Tail();
  for (const text of writes) tail.push(Buffer.from(`${text}\n`), 'err');
  return errorLineOf(lastWithError(tail.allLines()));
}

const RULE = '-'.repeat(55);
const JAX = 'jax.errors.JaxRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 90.00GiB';
const HINT = `${'-'.repeat(20)}\nFor simplicity, JAX has removed its internal frames from the traceback of the following exception.`;

test.each([
  [HINT],
  ['*** Check failure stack trace: ***\n    @     0x7f3a absl::Fail()\nAborted (core dumped)'],
  ['jaxlib.xla_extension.XlaRuntimeError: FAILED_PRECONDITION: DNN library initialization failed.'],
  ['\tBuffer 1:\n\t\tSize: 16B\n'.repeat(400), HINT],
])("JAX's lack of memory is the error, whatever follows from it (%#)", (...rest) => {
  expect(errorAfter('Traceback (most recent call last):', JAX, ...rest)).toBe(JAX);
});

test('a lack of memory that the program got over is not its error', () => {
  expect(errorAfter('out of memory with batch 64, trying 32', "KeyError: 'loss'")).toBe("KeyError: 'loss'");
});

test.each([
  ['Fatal error:', 'number of coordinates in conf.gro (10)\n      does not match topology (20)'],
  ['Error in user input:', "Invalid command-line options\n  File 'md.tpr' does not exist or cannot be read."],
])("GROMACS's %s comes with its explanation", (heading, explanation) => {
  const footer = 'For more information and tips for troubleshooting, please check the GROMACS\nwebsite at x';
  expect(errorAfter(RULE, 'Program: gmx grompp', '', heading, explanation, '', footer, RULE)).toBe(
    `${heading} ${explanation.replace(/\n +/, ' ')}`,
  );
});
