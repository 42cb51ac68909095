// The commands of a run's steps. Most are much like the one before, so a row has only what differs.

/** What only `costep show` reads of a step. */
export type Description = [command: string[], folder?: string | null, program?: string | null];

/** `shared` counts the leading words that the row before has too. Its folder and program hold where a row has none. */
export type DescriptionRow = [step: number, shared: number, ...Description];

/** Takes each step's index in the journal, with its description. */
export function descriptionRows(steps: [number, Description][]): DescriptionRow[] {
  return steps.map(([step, [command, folder = null, program = null]], at) => {
    const [before = [], folderBefore = null, programBefore = null] = steps[at - 1]?.[1] ?? [];
    const firstOwn = command.findIndex((word, index) => word !== before[index]);
    const shared = firstOwn < 0 ? command.length : firstOwn;
    const rest = command.slice(shared);
    const isAsBefore = folder === folderBefore && program === programBefore;
    return isAsBefore ? [step, shared, rest] : [step, shared, rest, folder, program];
  });
}

/** `lines` are the rows of each `described` line. */
export function descriptionOf(wanted: number, lines: DescriptionRow[][]): Description | undefined {
  const rows = lines.find((line) => line.some(([step]) => step === wanted)) ?? [];
  let description: Description = [[]];
  for (const [step, shared, rest, folder = description[1], program = description[2]] of rows) {
    description = [[...description[0].slice(0, shared), ...rest], folder, program];
    if (step === wanted) return description;
  }
  return undefined;
}
