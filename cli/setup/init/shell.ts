/** As much of the shell's syntax as following a script needs. Words keep their quotes. */

export interface Step {
  /** The operator that joins it to the step before: "&&", "||", ";", or nothing. */
  readonly after: string;
  readonly words: readonly string[];
}

const TOKEN = /&&|\|\||;|(?:'[^']*'|"(?:\\.|[^"\\])*"|\$\([^)]*\)|\\.|(?!&&|\|\|)[^\s;])+/g;

export function stepsOf(line: string): Step[] {
  const steps = [{ after: "", words: [] as string[] }];
  for (const token of line.match(TOKEN) ?? []) {
    if (["&&", "||", ";"].includes(token)) steps.push({ after: token, words: [] });
    else steps.at(-1)?.words.push(token);
  }
  return steps.filter(({ words }) => words.length > 0);
}

export function isAssignment(word: string): boolean {
  return /^[A-Za-z_]\w*=/.test(word);
}

/** Whether these words run one program, with no pipe, background job, group or keyword. */
export function isOneProgram(words: readonly string[]): boolean {
  const bare = words.join(" ").replace(/'[^']*'|"(?:\\.|[^"\\])*"|\$\([^)]*\)|\$\{[^}]*\}|>&\d/g, "");
  return !/[|&(){}`]|^(if|then|else|fi|for|while|until|do|done|case|esac|exit|exec|cd|wait|!)( |$)/.test(
    bare,
  );
}

export function unquoted(word: string): string {
  return word.replace(/^(["'])(.*)\1$/s, "$2");
}

export function shellWord(text: string): string {
  return /^[\w./@:-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
