import type { Problem } from "../description/problems.ts";
import { ownSecretIn, referencesIn } from "../description/references.ts";
import type { Environment } from "../description/schema.ts";
import { backupSecretNames, describedSecretNames } from "../secrets/names.ts";
import { BACKUP_PASSWORD } from "./settings.ts";

export function* backupConflicts(environment: Environment): Generator<Problem> {
  const { accessories, app, backups, postgres, previews, valkey } = environment;
  if (!backups || !app) return;
  const refuse = (key: string, message: string) => ({ path: `backups${key}`, message });
  if (!backups.repository) {
    if (backups.secrets.length > 0 || Object.keys(backups.env).length > 0)
      yield refuse(
        ".repository",
        "backups.secrets and backups.env open a repository, and none is named. Set this, or remove those.",
      );
    return;
  }
  if (/:\/\/[^/]*:[^/]*@/.test(backups.repository)) {
    yield refuse(
      ".repository",
      "It holds a password, which would show in reviews. Use the secrets RESTIC_REST_USERNAME and RESTIC_REST_PASSWORD, or those of your kind of bucket.",
    );
  }
  for (const key of ["secrets", "env"] as const) {
    const names = key === "env" ? Object.keys(backups.env) : backups.secrets;
    for (const name of names.filter((each) => /^RESTIC_(PASSWORD|REPOSITORY)/.test(each)))
      yield refuse(
        `.${key}`,
        `${name} comes from backups.repository or the secret ${BACKUP_PASSWORD}. Remove it.`,
      );
  }
  for (const [name, from] of referencesIn(backups.env).filter(([, each]) => !ownSecretIn(each)))
    yield refuse(
      `.env.${name}`,
      `"${from}" is of no use to restic. Write the value out, or use secrets.NAME.`,
    );

  const shared = [
    ...describedSecretNames(environment),
    ...describedSecretNames({ ...environment, app: { ...app, env: previews?.env ?? {} } }),
  ];
  for (const name of backupSecretNames(environment).filter((each) => shared.includes(each))) {
    const fix =
      name === BACKUP_PASSWORD
        ? "Give that one a secret of another name."
        : `Give the backups a key of their own, as in env: { ${name}: { from: "secrets.BACKUP_${name}" } }.`;
    yield refuse(
      "",
      `The app, its build or an accessory gets ${name} too, and so could read or delete the backups. ${fix}`,
    );
  }

  const volumes = [app, ...Object.values(accessories).filter(({ backup }) => backup)].flatMap((owner) =>
    Object.keys(owner.volumes),
  );
  if (typeof postgres !== "object" && typeof valkey !== "object" && volumes.length === 0)
    yield refuse(
      "",
      "The host keeps no store and no volume, so there is nothing to back up. Remove this setting.",
    );
}
