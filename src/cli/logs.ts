import { errorCode, Refusal } from '../base/errors.ts';
import { signalCode } from '../base/signals.ts';
import { ownRuns } from '../control/search.ts';
import { showLogs } from '../run/show-logs.ts';
import type { Invocation } from './invocation.ts';

export async function logsCommand({ argument: name, options }: Invocation<'logs'>): Promise<number> {
  if (name === undefined)
    throw new Refusal('there is no step to show. Give its name, as costep status shows it.');
  try {
    return await showLogs(name, await ownRuns(options), Boolean(options.follow), write);
  } catch (error) {
    if (errorCode(error) === 'EPIPE') return signalCode('SIGPIPE');
    throw error;
  }
}

function write(bytes: Buffer | string): Promise<void> {
  return new Promise((resolve, reject) =>
    process.stdout.write(bytes, (error) => (error ? reject(error) : resolve())),
  );
}
