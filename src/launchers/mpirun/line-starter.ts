import { Refusal } from '../../base/errors.ts';
import { ownCommand } from '../../base/own-command.ts';
import { ask } from '../../base/tool.ts';
import type { AttemptEvent, AttemptHandle } from '../../engine/ports.ts';
import { blame } from '../blame.ts';
import type { RunContext, RunSpec, Starter } from '../launcher.ts';
import type { Wiring } from '../ranks.ts';
import { ReportFiles } from '../report-files.ts';
import { mpirunLineLaunch } from './line-command.ts';
import { ranksOfMpirun } from './ranks.ts';
import { RESERVATION, reservationOf } from './reservation.ts';

const WIRING: Wiring = { stdio: ['fifo', 'fifo'], cost: { files: 4, processes: 24 } };

/** The command's mpirun reaches `costep mpirun` through the shim, and that starts its ranks in the step's reservation. */
export async function mpirunLineStarter(context: RunContext): Promise<Starter> {
  const shim = context.allocation.kind === 'local' ? '' : await shimLine();
  return { start: (spec, emit) => start(spec, shim, context, emit), async close() {} };
}

async function shimLine(): Promise<string> {
  const [program = '', ...words] = ownCommand();
  const answer = await ask(program, [...words, 'shim', '--mpirun']);
  if (!answer.ok) throw new Refusal(`commands that call mpirun need the shim, but ${answer.reason}`);
  return answer.text.trim();
}

function start(
  spec: RunSpec,
  shim: string,
  context: RunContext,
  emit: (event: AttemptEvent) => void,
): AttemptHandle {
  const launch = mpirunLineLaunch(spec, shim);
  const folder = `${spec.hostfile}.reports`;
  const files = shim ? new ReportFiles(folder) : undefined;
  if (files) {
    const reservation = reservationOf(spec, folder);
    launch.files.push({ path: spec.hostfile, lines: [JSON.stringify(reservation)] });
    launch.env[RESERVATION] = spec.hostfile;
  }
  const ranks = ranksOfMpirun(spec, launch, context, emit, spec.watched.witness);
  ranks.start(WIRING);
  ranks.listen(ranks.children[0]?.streams[2], 'err');
  files?.feed(ranks);
  if (ranks.children[0]?.pid) queueMicrotask(() => ranks.begin());
  void ranks.finish(
    ([exit]) => blame({ ranks: 1, code: exit?.code ?? 1, failures: [] }),
    ranks.children[0]?.drained.then(() => files?.close()),
  );
  return ranks.handle(WIRING, {
    signal: (signal) => ranks.signalChildren(signal),
    kill: () => ranks.signalChildren('SIGKILL'),
  });
}
