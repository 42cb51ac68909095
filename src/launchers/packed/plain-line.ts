/** These do the same in any shell. */
const STATELESS_BUILTINS = new Set(['echo', 'true', 'false']);

/** bash's other builtins and reserved words, as far as they are plain words. */
const SHELLS_OWN = new Set(
  `. alias bg bind break builtin caller case cd command compgen complete compopt continue coproc declare dirs disown do
   done elif else enable esac eval exec exit export fc fg fi for function getopts hash help history if in jobs kill let
   local logout mapfile popd printf pushd pwd read readarray readonly return select set shift shopt source suspend test
   then time times trap type typeset ulimit umask unalias unset until wait while`.split(/\s+/),
);

/** With one of these, a new bash does more than run the line, or runs it differently. */
const SHELL_SETTINGS = ['BASH_ENV', 'SHELLOPTS', 'BASHOPTS', 'POSIXLY_CORRECT', 'BASH_COMPAT', 'EXECIGNORE'];

/**
 * Starting bash is about half of what a short task costs its node. For a line that only runs the program `name`, this
 * gives bash that does the same in the task's own process. `isSet` tells of the task's variables. A program that is not
 * found is left to `throughShell`, for bash's own message and `command_not_found_handle`.
 */
export function withoutShell(
  line: string,
  name: string,
  isSet: (name: string) => boolean,
  throughShell: string,
): string | undefined {
  if (!/^[\w./][^=]*$/.test(name) || SHELLS_OWN.has(name) || SHELL_SETTINGS.some(isSet)) return undefined;
  if (STATELESS_BUILTINS.has(name)) return line;
  // bash tells a program its path in $_.
  return `w_find_program ${name}&&_=$w_program exec ${line};${throughShell}`;
}
