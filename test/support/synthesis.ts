import { afterAll, beforeAll } from "vitest";
import { App } from "../../stacks/cdktf.ts";
import { REPORT_ONLY, readRecord } from "../../stacks/record.ts";
import { addEnvironments } from "../../stacks/synthesize.ts";
import { Project } from "./project.ts";

export const MINIMAL = { domain: "example.com", app: { image: "team/app:1.4.2" } };

/** Gives a function that synthesizes `production` in this process, which saves loading CDKTF each time. */
export function inProcessSynth({ reportOnly = false } = {}) {
  const [project, origin] = [new Project(), process.cwd()];
  beforeAll(() => process.chdir(project.directory));
  afterAll(() => {
    process.chdir(origin);
    project.remove();
  });
  return ({ app: settings, ...changes } = {}, customize = () => {}) => {
    const app = new App({ stackTraces: false, context: { [REPORT_ONLY]: reportOnly } });
    const description = { ...MINIMAL, ...changes, app: { ...MINIMAL.app, ...settings } };
    const { production } = addEnvironments(app, { production: description });
    customize({ ...production.services, ...production.release, stack: production.node.scope });
    app.synth();
    const json = project.synthesized("production");
    return {
      id: "production",
      json,
      environment: readRecord(json.resource.terraform_data.description.input),
    };
  };
}
