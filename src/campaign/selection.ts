import { Refusal } from '../base/errors.ts';
import { didYouMean } from '../base/suggest.ts';
import { listed, shown } from '../base/words.ts';

export type NameTest = (name: string) => boolean;

/** Whether a step's name matches one of the option's globs. With `names`, a glob that matches none of them is refused. */
export async function nameTest(option: string, globs: string[], names?: string[]): Promise<NameTest> {
  const { default: picomatch } = await import('picomatch');
  const tests = globs.map((glob): NameTest => {
    // A name is no path, so * also matches a slash. A name may hold brackets itself.
    const matches = glob ? picomatch(glob, { bash: true, dot: true }) : () => false;
    const test = (name: string) => name === glob || matches(name);
    if (!names || names.some(test)) return test;
    throw new Refusal(
      `--${option} ${shown(glob)} matches no step.${didYouMean(glob, names) || ` There are ${listed(names)}.`}`,
    );
  });
  return (name) => tests.some((test) => test(name));
}
