import { expect, test } from 'vitest';
import { sh } from '../rig/local.ts';
import { expectCode, peakOf, ranksOf } from '../rig/ranks.ts';

const BUSY = [20_846, 31_535, 3451, 11_677].map((free) => `32768 ${free}\n`).join('');
const withGpus = (gpus, script) =>
  sh(
    `unset CUDA_VISIBLE_DEVICES; export FAKE_GPUS=$PWD PATH=$PROJECT/test/programs/gpus:$PATH COSTEP_OVERCOMMIT=1\n${script}`,
    { gpus },
  );

test('a step goes to the GPU with the most room, within CUDA_VISIBLE_DEVICES', async () => {
  const ran = await withGpus(
    BUSY,
    'costep run --gpu-mem 10G meet 0; CUDA_VISIBLE_DEVICES=2,3 costep run --gpu-mem 10G meet 0',
  );
  expect(ranksOf(ran).map(({ gpus }) => gpus)).toEqual([[1], [3]]);
});

test('what no GPU could ever hold is refused at once', async () => {
  const ran = await withGpus(BUSY, 'costep run --gpu-mem 40G true');
  expectCode(ran, 125);
  expect(ran.err).toContain('it needs 40960 MiB on one GPU, and the largest has 32768 MiB in all');
});

test('a wait names the need, the best offer and its holder once, and ends when there is room', async () => {
  const ran = await withGpus(
    '32768 32000\n',
    `CUDA_VISIBLE_DEVICES=0 take 30000 sleep 100 & hog=$!; await test -s apps.$(hostname -s)
     costep run --gpu-mem 8000 --max-wait 3s true; echo $?
     costep run --gpu-mem 8000 echo started 2>said & await grep waits said; kill $hog; wait $!`,
  );
  expect(ran.out).toBe('124\nstarted\n');
  expect(ran.err).toMatch(
    /it needs 8600 MiB on one GPU\.\n.*best on offer is 2000 MiB of 32768.*\n.*held by sleep \(pid \d+, \w+, 30000 MiB\)/,
  );
  expect(ran.err.match(/true waits/g)).toHaveLength(1);
});

test('processes that start together never count the same free memory', async () => {
  const ran = await withGpus(
    '32768 25000\n',
    'for i in 1 2 3 4 5; do MEET_STAY=1 costep run --gpu-mem 10000 meet 2 & done; wait',
  );
  expect([ranksOf(ran).length, peakOf(ranksOf(ran))]).toEqual([5, 2]);
});

test('memory that a claim has taken up is not counted twice', async () => {
  const ran = await withGpus(
    '32768 26200\n',
    'costep run --gpu-mem 10000 take 10000 meet 2 & await test -s apps.$(hostname -s); costep run --gpu-mem 15000 meet 2; wait',
  );
  expect(ranksOf(ran).map(({ met }) => met)).toEqual([true, true]);
});

test.each([
  ['prints [N/A]', '[N/A] [N/A]\n', '', 'prints [N/A] for the memory of GPU 0'],
  ['hangs', BUSY, 'touch hang', 'nvidia-smi did not answer in 10s'],
  [
    'fails',
    BUSY,
    'mkdir b; printf "#!/bin/sh\\necho Failed to initialize NVML; exit 9" >b/nvidia-smi; chmod +x b/*; PATH=$PWD/b:$PATH',
    'Failed to initialize NVML',
  ],
  [
    'is missing',
    BUSY,
    'mkdir b; ln -s $(type -P costep node timeout true) b; PATH=$PWD/b; export CUDA_VISIBLE_DEVICES=0',
    'nvidia-smi is not on PATH',
  ],
])('an nvidia-smi that %s gets a clear message', async (_, gpus, setUp, message) => {
  const ran = await withGpus(gpus, `${setUp}\ncostep run --gpu-mem 1G true`);
  expectCode(ran, 125);
  expect(ran.err).toContain(message);
});
