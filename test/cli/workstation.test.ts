import { expect, test } from 'vitest';
import { sh } from '../rig/local.ts';
import { expectCode, ranksOf } from '../rig/ranks.ts';

const IDLE = '16384 16000\n';
const SEEN = `bash -c 'echo "$COSTEP_STEP \${CUDA_VISIBLE_DEVICES-unset} \${ROCR_VISIBLE_DEVICES-unset}"'`;

/** `tool` is the folder of a stand-in: gpus, amd or rocm. */
const workstation = (tool, gpus, script) =>
  sh(
    `unset CUDA_VISIBLE_DEVICES; programs=$PROJECT/test/programs
     export FAKE_GPUS=$PWD PATH=$programs/${tool}:$PATH COSTEP_OVERCOMMIT=1
     hog() { CUDA_VISIBLE_DEVICES=$1 $programs/gpus/take 15000 sleep 100 >/dev/null 2>&1 & hogs+=" $!"; await grep "^$1 " apps.$(hostname -s); }
     trap '[[ $hogs ]] && kill $hogs' EXIT\n${script}`,
    { gpus },
  );

test('a lone step that says nothing of GPUs sees what the shell saw', async () => {
  const ran = await workstation(
    'gpus',
    IDLE.repeat(4),
    `costep run -J a ${SEEN}; export CUDA_VISIBLE_DEVICES=2,3; costep run -J b ${SEEN}; costep run -J c --gres=none ${SEEN}`,
  );
  expect(ran.out).toBe('a unset unset\nb 2,3 unset\nc  unset\n');
  expect(ran.err).not.toContain('no GPU');
});

test.each([
  ['CUDA_VISIBLE_DEVICES=2,3', '', [[2], [2], [3], [3]]],
  ['', '', [[0], [1], [2], [3]]],
  ['', '--gres=none', [[], [], [], []]],
  ['', '--env CUDA_VISIBLE_DEVICES=3', [[3], [3], [3], [3]]],
  ['CUDA_VISIBLE_DEVICES=', '', [[], [], [], []]],
])('among several, with "%s" and "%s", they are dealt %j', async (variable, flag, dealt) => {
  const ran = await workstation(
    'gpus',
    IDLE.repeat(4),
    `${variable} costep run --each i=1..4 ${flag} meet 4`,
  );
  expect(
    ranksOf(ran)
      .map(({ gpus }) => gpus)
      .sort(),
  ).toEqual(dealt);
  expect(ran.err).not.toContain('no GPU for');
});

test('an empty ZE_AFFINITY_MASK hides nothing, so it names a GPU that there is not', async () => {
  const ran = await workstation(
    'gpus',
    '',
    'ZE_AFFINITY_MASK=0,1 costep run --gres=none printenv ZE_AFFINITY_MASK',
  );
  expect(ran.out).toBe('9999\n');
});

test("an idle GPU is preferred to one that another's process fills, and it is said when there is none", async () => {
  const ran = await workstation(
    'gpus',
    IDLE.repeat(3),
    `hog 0; costep run --gpus-per-task=1 meet 0 2>first.err
     CUDA_VISIBLE_DEVICES=0,2 costep run --gpus-per-task=1 meet 0 2>>first.err
     hog 1; hog 2; costep run -J train --gpus-per-task=1 meet 0`,
  );
  expect(ranksOf(ran).map(({ gpus }) => gpus)).toEqual([[1], [2], [0]]);
  expect(ran.folder.read('first.err')).not.toContain('idle');
  expect(ran.err).toMatch(/no idle GPU is left, so train shares GPU 0 with sleep \(pid \d+\).*--gpu-mem/);
});

test('GPUs that are asked for by the node are dealt to its ranks in COSTEP_GPU', async () => {
  const ran = await workstation(
    'gpus',
    IDLE.repeat(4),
    'for n in 4 2 6; do costep run --gpus-per-node=4 -n$n meet 0 $n.log; done',
  );
  const owned = (n) =>
    ranksOf(ran, `${n}.log`)
      .sort((a, b) => a.rank - b.rank)
      .map(({ own }) => own);
  expect([4, 2, 6].map(owned)).toEqual([
    [0, 1, 2, 3],
    [0, 2],
    [0, 1, 2, 3, 0, 1],
  ]);
});

test('each MIG instance is a GPU, known by its UUID', async () => {
  const ran = await workstation(
    'gpus',
    `[N/A] [N/A] 2\n${IDLE}`,
    'costep run -n3 --gpus-per-task=1 printenv CUDA_VISIBLE_DEVICES | sort',
  );
  expect(ran.out).toMatch(/^1\nMIG-00000000-0000-\S+\nMIG-00000000-0001-\S+\n$/);
});

test.each(['amd', 'rocm'])(
  '%s-smi: a rank gets ROCR_VISIBLE_DEVICES alone, and --gpu-mem finds room',
  async (tool) => {
    const ran = await workstation(
      tool,
      '65536 2000\n65536 40000\n65536 3000\n65536 65000\n',
      `costep run -J idle --gpus-per-task=1 ${SEEN}
     ROCR_VISIBLE_DEVICES=0,1,2 costep run -J room --gpu-mem 10G ${SEEN}
     ROCR_VISIBLE_DEVICES=2,3 HIP_VISIBLE_DEVICES=1 costep run -J stacked --gpus-per-task=1 printenv ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES
     costep run -J none --gres=none ${SEEN}`,
    );
    expect(ran.out, ran.err).toBe('idle unset 3\nroom unset 1\n3\nnone  \n');
  },
);

test('amd-smi names who holds the memory that a step waits for', async () => {
  const ran = await workstation('amd', IDLE, 'hog 0; costep run --gpu-mem 8G --max-wait 3s true');
  expectCode(ran, 124);
  expect(ran.err).toMatch(/held by sleep \(pid \d+, \w+, 15000 MiB\)/);
});

test('--torch gives concurrent steps a rendezvous each, and every rank its place', async () => {
  const show =
    'echo $MASTER_ADDR $MASTER_PORT $RANK $WORLD_SIZE $LOCAL_RANK $LOCAL_WORLD_SIZE $NODE_RANK $CUDA_VISIBLE_DEVICES';
  const ran = await workstation(
    'gpus',
    IDLE.repeat(4),
    `costep run --each i=1,2 --torch -n2 --gpus-per-task=1 -o {i}.%t bash -c '${show}; meet 4'`,
  );
  expectCode(ran);
  const [a, b] = ['1.0', '2.0'].map((name) => ran.folder.read(name).split(' ')[1]);
  expect(a).not.toBe(b);
  expect(['1.0', '1.1', '2.1'].map((name) => ran.folder.read(name))).toEqual([
    `localhost ${a} 0 2 0 2 0 0,1\n`,
    `localhost ${a} 1 2 1 2 0 0,1\n`,
    `localhost ${b} 1 2 1 2 0 2,3\n`,
  ]);
});
