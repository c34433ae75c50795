/** The user's project, as its CDKTF app synthesizes it. No engine, state or secret is needed. */

import { enableCompileCache } from "node:module";
import { join, resolve } from "node:path";
import type { Environment } from "../../stacks/description/environment.ts";
import { PREVIEW, PREVIEW_ID, splitPreviewKey, workspaceOf } from "../../stacks/previews/identity.ts";
import { type DescriptionRecord, REPORT_ONLY, readRecord } from "../../stacks/record.ts";
import { defaultStateFile } from "../../stacks/secrets/files.ts";
import { blocks } from "../../stacks/terraform/templates.ts";
import { Failure } from "../terminal/failure.ts";
import { compileCacheOf, findRoot, outputOf, readJson, runApp } from "./app.ts";

export interface StackJson {
  readonly resource?: Record<string, Record<string, Record<string, unknown>>>;
  readonly variable?: Record<string, Record<string, unknown>>;
  readonly [block: string]: unknown;
}

export interface Stack {
  readonly id: string;
  /** The folder that has cdktf.json. */
  readonly root: string;
  /** Where Terraform runs. */
  readonly directory: string;
  readonly json: StackJson;
  /** Set where its state is not the backend's default one. */
  readonly workspace: string | undefined;
  /** Absent for an unfinished environment, and for a stack that is not firsthop's. */
  readonly environment?: Environment;
  /** What its constructs had to say, which cdktf would print. */
  readonly annotations: readonly Annotation[];
}

export interface Annotation {
  readonly level: string;
  readonly message: string;
}

export interface Project {
  readonly root: string;
  readonly stacks: readonly Stack[];
}

/** The context in which the project has the stack of this key, which may be a preview's. */
export function contextFor(key: string): object {
  const request = splitPreviewKey(key);
  if (request) checkPreviewId(request.id);
  return request ? { [PREVIEW]: request } : {};
}

export function checkPreviewId(id: string): void {
  if (PREVIEW_ID.test(id)) return;
  throw new Failure(
    `${JSON.stringify(id.slice(0, 80))} cannot be the ID of a preview, which starts a host name. Use up to 40 lower-case letters, digits and inner dashes, as in "123".`,
  );
}

/** For reports alone: a stack that breaks an invariant is synthesized too. */
export function synthesizeForReview(root = findRoot(), moreContext: object = {}): Promise<Project> {
  return synthesizeProject(root, { ...moreContext, [REPORT_ONLY]: true });
}

export async function synthesizeProject(root = findRoot(), moreContext: object = {}): Promise<Project> {
  await runApp(root, moreContext);
  return lastSynthesized(root);
}

/** For a command in a hurry, which loads the rest of its code meanwhile. A failure is reported where it is awaited. */
export function startSynthesizing(root = findRoot()): Promise<Project> {
  const project = synthesizeProject(root);
  project.catch(() => {});
  enableCompileCache(compileCacheOf(root));
  return project;
}

/** What the last command's synth left, which the code may have moved on from. */
export function lastSynthesized(root: string, output = outputOf(root)): Project {
  const out = resolve(root, output);
  const manifest = readJson<{
    stacks: Record<string, { workingDirectory: string; annotations?: Annotation[] }>;
  }>(join(out, "manifest.json"));
  const stacks = Object.entries(manifest.stacks).map(([id, { workingDirectory, annotations = [] }]) => {
    const directory = join(out, workingDirectory);
    const json = readJson<StackJson>(join(directory, "cdk.tf.json"));
    const record = json.resource?.terraform_data?.description?.input as DescriptionRecord | undefined;
    const environment = record && readRecord(record);
    return {
      id,
      root,
      directory,
      json,
      annotations,
      environment,
      workspace: environment && workspaceOf(environment),
    };
  });
  return { root, stacks };
}

/** The stack of a finished environment. */
export function stackOf({ stacks }: Project, id: string): Required<Stack> {
  const stack = stacks.find((each) => each.id === id);
  if (!stack && splitPreviewKey(id)) {
    throw new Failure(
      `${id} names a preview, which this command or this app does not know. "firsthop preview" needs an app that calls synthesize(), and docs/ci.md lists the other commands that take one.`,
    );
  }
  if (!stack) {
    throw new Failure(
      `There is no environment "${id}". Use one of: ${stacks.map((each) => each.id).join(", ")}.`,
    );
  }
  if (!stack.environment)
    throw new Failure(unfinishedReason(stack) ?? `The stack "${id}" is not a firsthop environment.`);
  return { ...stack, environment: stack.environment };
}

/** For commands that only look at what runs. Of an unfinished environment, it has the backend alone. */
export function runningStackOf(project: Project, id: string): Required<Stack> {
  const stack = project.stacks.find((each) => each.id === id);
  const record = (stack?.json.locals as { description?: DescriptionRecord } | undefined)?.description;
  if (!stack || stack.environment || !record) return stackOf(project, id);
  return withBackendAlone(stack, readRecord(record));
}

/** Enough of a stack to read the environment's state with. */
export function withBackendAlone(stack: Stack, environment: Environment): Required<Stack> {
  const { id } = environment;
  const { local, ...remote } = environment.backend ?? {};
  const path = resolve(stack.root, String(local?.path ?? defaultStateFile(id)));
  return {
    ...stack,
    id,
    environment,
    workspace: workspaceOf(environment),
    json: { ...stack.json, terraform: { backend: local ? { local: { path } } : remote } },
  };
}

export function unfinishedReason({ json }: Stack): string | undefined {
  const [refusal] = blocks(json.variable?.firsthop_unfinished?.validation);
  return refusal?.error_message as string | undefined;
}
