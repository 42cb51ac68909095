import { at } from '../base/errors.ts';
import { readText, splitLines } from '../base/files.ts';
import { expandHosts } from '../base/hostlist.ts';
import { LIMITS } from '../base/limits.ts';

/** A SLURM_HOSTFILE's host for each rank. A line is a list of hosts, perhaps with `*COUNT` and a comment. */
export async function readHostfile(file: string): Promise<string[]> {
  return splitLines(await readText(file, LIMITS.stepFileBytes)).flatMap((line, index) => {
    const [, list = '', times = 1] = /^(.*?)(?:\*(\d{1,5}))?$/.exec(line.replace(/#.*/, '').trim()) ?? [];
    const hosts = list ? at(`${file}:${index + 1}`, () => expandHosts(list)) : [];
    return hosts.flatMap((host) => Array<string>(Number(times)).fill(host));
  });
}
