/** Terraform's state file, as far as firsthop reads it. */
export interface State {
  /** Random, and the same in every edition of one state. */
  readonly lineage?: string;
  readonly serial?: number;
  readonly resources?: readonly {
    readonly mode: string;
    readonly module?: string;
    readonly type: string;
    readonly name: string;
    readonly instances: readonly {
      readonly index_key?: number | string;
      readonly status?: string;
      readonly deposed?: string;
      readonly attributes: Record<string, unknown>;
    }[];
  }[];
}

export interface Instance<Attributes = Record<string, unknown>> {
  readonly address: string;
  readonly name: string;
  /** Tainted or deposed: left by a deploy that did not finish. */
  readonly unsettled: boolean;
  readonly attributes: Attributes;
}

export function parseState(text: string): State {
  return text.trim() ? JSON.parse(text) : {};
}

export function instancesOf<Attributes = Record<string, unknown>>(
  state: State,
  type: string,
): Instance<Attributes>[] {
  return (state.resources ?? [])
    .filter((resource) => resource.mode === "managed" && resource.type === type)
    .flatMap(({ module, name, instances }) =>
      instances.map(({ index_key, status, deposed, attributes }) => ({
        address: `${module ? `${module}.` : ""}${type}.${name}${index_key === undefined ? "" : `[${JSON.stringify(index_key)}]`}`,
        name,
        unsettled: status === "tainted" || deposed !== undefined,
        attributes: attributes as Attributes,
      })),
    );
}

/** Whether it knows anything on an engine, or of another provider's. */
export function hasRealResources({ resources = [] }: State): boolean {
  return resources.some(
    ({ mode, type, instances }) => mode === "managed" && type !== "terraform_data" && instances.length > 0,
  );
}

/** The IDs of its containers, services and networks. */
export function knownIds(state: State): string[] {
  return ["docker_container", "docker_service", "docker_network"]
    .flatMap((type) => instancesOf<{ id: string }>(state, type))
    .map(({ attributes }) => attributes.id);
}

/** The attributes of one of firsthop's own `terraform_data` resources. */
export function dataResource(state: State, name: string): Instance["attributes"] | undefined {
  return instancesOf(state, "terraform_data").find(({ address }) => address === `terraform_data.${name}`)
    ?.attributes;
}

/** The same choice that cdktf makes. */
export function terraformBinary(): string {
  return process.env.TERRAFORM_BINARY_NAME || "terraform";
}
