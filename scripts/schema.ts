import { STEP_OPTIONS, type Table } from '../src/request/options/table.ts';

/** The JSON Schema of step files, as published in schema/steps.schema.json. */
export function stepFileSchema(): object {
  const options = Object.fromEntries(
    Object.entries(STEP_OPTIONS as Table).map(([name, { kind, help }]) => [
      name,
      { description: help, ...kind.schema },
    ]),
  );
  const word = { type: ['string', 'number', 'boolean'] };
  const words = { anyOf: [word, { type: 'array', items: word }] };
  const shared = Object.fromEntries(
    Object.keys(options).map((name) => [name, { $ref: `#/definitions/${name}` }]),
  );
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'costep step file',
    type: 'object',
    required: ['steps'],
    additionalProperties: false,
    patternProperties: { '^x-': { description: 'Free, to hold YAML anchors' } },
    properties: {
      $schema: { type: 'string' },
      vars: {
        description: 'A value for each {NAME}, in the whole run; --set beats it',
        type: 'object',
        additionalProperties: { type: [...word.type, 'null'] },
      },
      defaults: {
        description: 'Options for every step',
        type: 'object',
        additionalProperties: false,
        properties: shared,
      },
      steps: {
        type: 'array',
        minItems: 1,
        items: {
          type: 'object',
          required: ['command'],
          additionalProperties: false,
          properties: {
            name: { description: "The step's name", ...word },
            command: {
              description: 'A list is run as it is; a string goes to bash',
              anyOf: [word, { type: 'array', minItems: 1, items: word }],
            },
            after: { description: 'Steps that must succeed first: names or globs', ...words },
            'after-any': { description: 'Steps that must end first, and may fail: names or globs', ...words },
            ...shared,
          },
        },
      },
    },
    definitions: options,
  };
}
