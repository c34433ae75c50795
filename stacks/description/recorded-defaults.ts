import type { z } from "zod";
import { isObject } from "../terraform/templates.ts";
import type { Environment } from "./environment.ts";
import { environmentSchema } from "./schema.ts";

/** An `Environment` has `domains` in its place. */
const { domain: _, ...SETTINGS } = environmentSchema.shape;

type Shape = Readonly<Record<string, z.ZodType>>;

/** The parts of zod's definitions that lead to more settings. */
interface Definition {
  readonly shape?: Shape;
  readonly valueType?: z.ZodType;
  readonly element?: z.ZodType;
  readonly innerType?: z.ZodType;
  readonly in?: z.ZodType;
  readonly options?: readonly z.ZodType[];
}

/** Gives each setting that is newer than the record its default. Parsing again would refuse resolved values. */
export function withNewDefaults(recorded: object): Environment {
  const { app, backups, isEdgeOnly, ...rest } = filledSection(SETTINGS, { ...recorded });
  // A record of 0.2.0 has `backups: false` for none, and an app and a Valkey even where it is only an edge.
  return {
    ...rest,
    ...(isEdgeOnly ? { valkey: false } : { app }),
    ...(Boolean(backups) && { backups }),
  } as unknown as Environment;
}

function filledSection(shape: Shape, section: Record<string, unknown>): Record<string, unknown> {
  const settings = Object.entries(shape).map(([key, schema]) => [key, filled(schema, section[key])]);
  return { ...section, ...Object.fromEntries(settings.filter(([, value]) => value !== undefined)) };
}

function filled(schema: z.ZodType, value: unknown): unknown {
  if (value === undefined) return schema.safeParse(undefined).data;
  const { shape, valueType, element, options, ...wrapper } = schema.def as Definition;
  if (element && Array.isArray(value)) return value.map((item) => filled(element, item));
  if (shape && isObject(value)) return filledSection(shape, value);
  if (valueType && isObject(value))
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, filled(valueType, item)]));
  const inner = wrapper.innerType ?? wrapper.in;
  return (inner ? [inner] : (options ?? [])).reduce<unknown>((result, each) => filled(each, result), value);
}
