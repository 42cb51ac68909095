import { setTimeout } from 'node:timers/promises';
import { stripVTControlCharacters } from 'node:util';
import { BASH, quote } from '../base/shell.ts';
import { clipped, printable } from '../base/words.ts';
import type { AttemptEvent } from '../engine/ports.ts';
import { stepVariables } from '../launchers/environment.ts';
import type { RunSpec } from '../launchers/launcher.ts';
import { Probe } from '../probe/probe.ts';

/** The node tries this often before it answers, so that a service that takes minutes costs few questions. */
const TRIES = 20;
const PAUSE_SECONDS = 0.05;
/** A try that hangs, as on a server that accepts and does not answer yet, is made again. */
const LONGEST_TRY_SECONDS = 60;
const LONGEST_LINE = 4096;

/** Tells when one attempt at a service is ready, as its `--ready` says. */
export class ReadyWatch {
  /** What to launch. */
  readonly spec: RunSpec;
  private hasBegun = false;
  private hasPrinted = false;
  private isOver = false;
  private probe?: Probe;
  /** Each stream's line that has no end yet. */
  private readonly partial = new Map<string, string>();

  constructor(
    spec: RunSpec,
    private readonly host: string,
    private readonly emit: (event: AttemptEvent) => void,
  ) {
    this.spec = spec;
    const { ready } = spec.step.options;
    if (ready?.kind !== 'output') return;
    const pattern = new RegExp(ready.text, 'm');
    const onOutput = (bytes: Buffer, stream: string) => this.search(pattern, bytes, stream);
    // Python holds back what it prints to a pipe.
    this.spec = {
      ...spec,
      env: { PYTHONUNBUFFERED: '1', ...spec.env },
      watched: { ...spec.watched, onOutput },
    };
  }

  hear({ type }: AttemptEvent): void {
    if (type === 'exited' || type === 'ended') this.end();
    if (type !== 'begun' || this.hasBegun) return;
    this.hasBegun = true;
    const { kind = 'port', text = '' } = this.spec.step.options.ready ?? {};
    if (kind === 'started' || this.hasPrinted) this.becomeReady();
    else if (kind === 'output') this.lack(`it has printed no line that matches /${printable(text)}/`);
    else if (kind === 'port') void this.pollPort();
    else void this.pollCommand(text);
  }

  private search(pattern: RegExp, bytes: Buffer, stream: string): void {
    if (this.isOver || this.hasPrinted) return;
    const text = (this.partial.get(stream) ?? '') + bytes.toString();
    this.partial.set(stream, text.slice(text.lastIndexOf('\n') + 1).slice(-LONGEST_LINE));
    this.hasPrinted = pattern.test(stripVTControlCharacters(text));
    if (this.hasPrinted && this.hasBegun) this.becomeReady();
  }

  /** A server may listen on its node's address or on localhost alone. */
  private pollPort(): Promise<void> {
    const { port } = this.spec;
    const lack = `nothing listens on its port, ${port} on ${this.host}`;
    this.lack(lack);
    const connect = (host: string) => `true </dev/tcp/${quote(host)}/${port}`;
    return this.poll(`${connect('localhost')} || ${connect(this.host)}`, () => lack);
  }

  /** It runs as a rank does: on the service's node, in its folder, and with its variables. */
  private pollCommand(text: string): Promise<void> {
    this.lack('its --ready command has not succeeded');
    const variables = Object.entries(stepVariables({ ...this.spec, watched: undefined }));
    const command = [
      `export PATH=$users_path ${variables.map(([name, value]) => oneLine(`${name}=${value}`)).join(' ')}`,
      `cd -- ${oneLine(this.spec.step.options.chdir ?? '.')}`,
      `${BASH} --norc -o pipefail -c ${oneLine(text)}`,
    ].join(' && ');
    return this.poll(command, (said) => `its --ready command fails${said ? `: ${said}` : ''}`);
  }

  /** The service's own node is asked, since costep's may not reach it. */
  private async poll(test: string, describe: (lastLine: string) => string): Promise<void> {
    const { allocation, env, placement } = this.spec;
    const [node = ''] = placement.hosts;
    const script = `for ((n = 0; n < ${TRIES}; n++)); do said=$({ ${test}; } 2>&1) && echo ready && exit; sleep ${PAUSE_SECONDS}; done; printf 'not %s\\n' "\${said##*$'\\n'}"`;
    while (!this.isOver) {
      this.probe ??= new Probe(allocation, env);
      const { answers, failures } = await this.probe.ask([node], script, LONGEST_TRY_SECONDS);
      const [answer] = answers.get(node) ?? [];
      if (answer === 'ready') this.becomeReady();
      else if (answer) this.lack(describe(clipped(printable(answer.slice('not '.length)), 200)));
      else if (!this.isOver) {
        this.lack(`costep cannot look at it on ${node}: ${failures.get(node)}`);
        await setTimeout(1000);
      }
    }
  }

  private lack(reason: string): void {
    if (!this.isOver) this.emit({ type: 'not-ready', reason });
  }

  private becomeReady(): void {
    const { step, port } = this.spec;
    const usesPort =
      (step.options.ready?.kind ?? 'port') === 'port' || String(step.command).includes(`${port}`);
    if (!this.isOver) this.emit({ type: 'ready', address: usesPort ? `${this.host}:${port}` : undefined });
    this.end();
  }

  private end(): void {
    this.isOver = true;
    void this.probe?.close();
    this.probe = undefined;
  }
}

/** As one word of bash, with no line end in it. */
function oneLine(text: string): string {
  return quote(text).replaceAll('\n', "'$'\\n''");
}
