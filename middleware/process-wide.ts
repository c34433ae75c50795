/** One value for the whole process: a bundler or a hot reload may load a file twice. The name holds its version. */
export function processWide<Value>(name: string, create: () => Value): Value {
  const key = Symbol.for(`firsthop.${name}`);
  const shared = globalThis as Record<symbol, Value>;
  shared[key] ??= create();
  return shared[key];
}
