/**
 * Terraform's provider stops and removes a container that it replaces, whatever that is doing. So for a kind whose
 * work outlasts its release, Terraform's container on one host is a template that is never started. The deploy runs
 * a copy of it, and decides itself when that ends.
 */

/** A template has its copy's name, and this. */
export const TEMPLATE_SUFFIX = ".template";

export const isTemplateName = (name: string) => name.endsWith(TEMPLATE_SUFFIX);

/** Any other name stays as it is. */
export const copyName = (name: string) =>
  isTemplateName(name) ? name.slice(0, -TEMPLATE_SUFFIX.length) : name;
